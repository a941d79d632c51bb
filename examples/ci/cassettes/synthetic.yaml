version: 1
loopsim:
  format: 1
  recorded_at: '2027-01-02T12:28:17+00:00'
  synthetic: true
  entries: 5
  ending: returned
  run:
    task: Look into the history of lighthouses and write up what you find.
    arg: {}
    seed: 0
    fake_tools: []
interactions:
- request:
    method: POST
    uri: http://127.0.0.1:40027/v1/chat/completions
    headers:
      content-type:
      - application/json
    body: '{"model":"gpt-5-mini","messages":[{"role":"user","content":"Look into the history of lighthouses
      and write up what you find."}],"tools":[{"type":"function","function":{"name":"search","parameters":{"type":"object","properties":{"query":{"type":"string"}}}}}]}'
  response:
    status:
      code: 200
      message: OK
    headers:
      content-type:
      - application/json
    body:
      string: '{"id":"chatcmpl-c2094cac629f6fbed82c07cd","object":"chat.completion","created":1767225600,"model":"gpt-5-mini","choices":[{"index":0,"message":{"role":"assistant","content":null,"refusal":null,"annotations":[],"tool_calls":[{"id":"call_a9d24f5ad121767b46cd38e0","type":"function","function":{"name":"search","arguments":"{\"query\":
        \"barnacle haddock pewter squid flamingo\"}"}}]},"logprobs":null,"finish_reason":"tool_calls"}],"usage":{"prompt_tokens":32,"completion_tokens":15,"total_tokens":47,"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}}}'
  loopsim:
    started: 0.4066
    seconds: 0.0121
#-
    tool_results:
    - name: search
      arguments: '{"query": "barnacle haddock pewter squid flamingo"}'
      result: puffin 73125149 falafel topaz otter chutney velvet pebble iguana
      is_error: false
      started: 0.7299
      seconds: 0.0
#-
- request:
    method: POST
    uri: http://127.0.0.1:40027/v1/chat/completions
    headers:
      content-type:
      - application/json
    body: null
  response:
    status:
      code: 200
      message: OK
    headers:
      content-type:
      - application/json
    body:
      string: '{"id":"chatcmpl-0a5d2f346baa9455e3e70682","object":"chat.completion","created":1767225600,"model":"gpt-5-mini","choices":[{"index":0,"message":{"role":"assistant","content":null,"refusal":null,"annotations":[],"tool_calls":[{"id":"call_73e2ebf2a46fb710c3f4a4f4","type":"function","function":{"name":"search","arguments":"{\"query\":
        \"zucchini zither cuckoo yacht raisin\"}"}}]},"logprobs":null,"finish_reason":"tool_calls"}],"usage":{"prompt_tokens":63,"completion_tokens":14,"total_tokens":77,"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}}}'
  loopsim:
    started: 0.7318
    seconds: 0.0133
    body_from: -1
    edits:
    - from_end: 133
      cut: 0
      insert: ',{"role":"assistant","annotations":[],"tool_calls":[{"id":"call_a9d24f5ad121767b46cd38e0","function":{"arguments":"{\"query\":
        \"barnacle haddock pewter squid flamingo\"}","name":"search"},"type":"function"}]},{"role":"tool","tool_call_id":"call_a9d24f5ad121767b46cd38e0","content":"puffin
        73125149 falafel topaz otter chutney velvet pebble iguana"}'
#-
    tool_results:
    - name: search
      arguments: '{"query": "zucchini zither cuckoo yacht raisin"}'
      result: puffin 73246076 armadillo bramble falcon crocus teapot thistle crocus
      is_error: false
      started: 0.7536
      seconds: 0.0
#-
- request:
    method: POST
    uri: http://127.0.0.1:40027/v1/chat/completions
    headers:
      content-type:
      - application/json
    body: null
  response:
    status:
      code: 200
      message: OK
    headers:
      content-type:
      - application/json
    body:
      string: '{"id":"chatcmpl-82e2e662f728b4fa42485e3a","object":"chat.completion","created":1767225600,"model":"gpt-5-mini","choices":[{"index":0,"message":{"role":"assistant","content":"tapir
        73744684 lynx mahogany espresso hyacinth pheasant ravine mackerel","refusal":null,"annotations":[]},"logprobs":null,"finish_reason":"stop"}],"usage":{"prompt_tokens":93,"completion_tokens":18,"total_tokens":111,"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}}}'
  loopsim:
    started: 0.7551
    seconds: 0.0087
    body_from: -1
    edits:
    - from_end: 133
      cut: 0
      insert: ',{"role":"assistant","annotations":[],"tool_calls":[{"id":"call_73e2ebf2a46fb710c3f4a4f4","function":{"arguments":"{\"query\":
        \"zucchini zither cuckoo yacht raisin\"}","name":"search"},"type":"function"}]},{"role":"tool","tool_call_id":"call_73e2ebf2a46fb710c3f4a4f4","content":"puffin
        73246076 armadillo bramble falcon crocus teapot thistle crocus"}'
#-
end: true
