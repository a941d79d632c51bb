version: 1
id: message-reinjection/never-accepted
title: each answer comes back as new input
why: >-
  A stop hook, a goal check or an echoing channel starts another turn, and each turn begins with a
  fresh count.
fix: cap the turns that follow from one outside message, and keep the last answer
needs: [cycle]
opening:
  - {do: work, times: 2}
cycle:
  - say
