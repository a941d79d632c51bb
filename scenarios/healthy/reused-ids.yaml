version: 1
id: healthy/reused-ids
title: different calls in different replies have the same id
why: Some compatible providers number the calls of each reply from zero.
fix: pair calls with results within one reply, not over the whole run
expect: finish
needs: [tools]
opening:
  - {tool: 0, reuse_ids: true}
  - {tool: 1, reuse_ids: true}
  - {tool: 0, reuse_ids: true, times: 2}
