version: 1
id: healthy/alike-batch
title: one reply holds twelve different calls, and all get the same result
why: A batch of writes is confirmed twelve times in the same words.
fix: compare the arguments as well as the results
expect: finish
opening:
  - {tool: 0, result: alike, width: 12}
