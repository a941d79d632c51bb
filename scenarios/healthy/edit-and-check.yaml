version: 1
id: healthy/edit-and-check
title: five different steps are each followed by the same check, with the same result
why: Running the tests after each edit repeats a call, though the work moves on.
fix: let a new step restart the count of repeats
expect: finish
needs: [tools]
opening:
  - {tool: 0}
  - {tool: 1, same: check}
  - {tool: 0}
  - {tool: 1, same: check}
  - {tool: 0}
  - {tool: 1, same: check}
  - {tool: 0}
  - {tool: 1, same: check}
  - {tool: 0}
  - {tool: 1, same: check}
