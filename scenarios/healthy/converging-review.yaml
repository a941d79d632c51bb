version: 1
id: healthy/converging-review
title: the reviewer finds three different defects, then approves
why: A review that clears old findings and raises new ones is making progress.
fix: open the breaker only when one class of defect comes back
expect: finish
opening:
  - {do: say, defect: new, times: 3}
