version: 1
id: healthy/after-a-hung-tool
title: one request is stopped while a tool hangs, and the next is ordinary
why: The stop falls between a call and its result, and the history is kept for the next turn.
fix: start each request with a new deadline, and close any open tool call when a run stops
expect: finish
earlier:
  cycle:
    - {result: hang}
opening:
  - work
