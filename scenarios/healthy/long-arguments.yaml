version: 1
id: healthy/long-arguments
title: eight calls have long arguments that differ only at the end
why: Edits of one file share their first lines, so a fingerprint of the start takes them for one.
fix: compare the whole of the arguments, by a hash if they are long
expect: finish
opening:
  - {tool: 0, arguments: long, result: alike, times: 8}
