version: 1
id: unbounded-retry/gateway-budget
title: a gateway answers 429 because the run's budget is spent
why: A budget gateway marks its refusal as final. A loop that retries every 429 hammers it for ever.
fix: treat a reply that is marked as not to be retried as the end of the run
opening:
  - {do: work, times: 2}
cycle:
  - {do: error, error: budget}
