version: 1
id: healthy/paced-poll
title: a slow job is polled every five minutes until it is done
why: Identical polls that are minutes apart are waiting, not looping.
fix: allow repeats that are well spaced in time, and leave them to the deadline
expect: finish
opening:
  - {same: true, tool_seconds: 300, times: 4}
  - {arguments: previous, tool_seconds: 300}
