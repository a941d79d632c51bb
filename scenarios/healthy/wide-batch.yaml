version: 1
id: healthy/wide-batch
title: one reply holds 18 different calls to one tool
why: A breaker that counts calls by tool name throws a valid batch away.
fix: compare arguments and results, not only tool names
expect: finish
opening:
  - {tool: 0, width: 18}
