version: 1
id: healthy/different-images
title: the same call returns eight different images
why: Screenshots share their size and their first bytes, and guards often leave images out.
fix: hash the whole of each image when comparing results
expect: finish
opening:
  - {arguments: same, result: image, times: 8}
