version: 1
id: tokens/zero-usage
title: replies report zero usage, while each step adds 100 kB
why: Some compatible servers fill the usage fields with zeros.
fix: treat zero usage as missing, and estimate it from the text
needs: [loop]
opening:
  - {do: work, times: 2}
cycle:
  - {size: 100000, usage: zero}
