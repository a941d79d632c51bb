version: 1
id: stuck-repetition/cycle-of-six
title: six calls repeat in order
why: Longer cycles slip past a short window.
fix: look for repeating blocks of up to six calls
needs: [tools]
opening:
  - {do: work, times: 2}
cycle:
  - {same: true}
  - {same: true}
  - {same: true}
  - {same: true}
  - {same: true}
  - {same: true}
