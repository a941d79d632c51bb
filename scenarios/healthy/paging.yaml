version: 1
id: healthy/paging
title: one source is read page by page
why: The calls differ only in a cursor, which a loose fingerprint rounds away.
fix: keep offsets and cursors exact when comparing calls
expect: finish
opening:
  - {arguments: paging, times: 6}
