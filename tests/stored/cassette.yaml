version: 1
loopsim:
  format: 1
  recorded_at: '2027-01-02T12:30:11+00:00'
  synthetic: true
  entries: 5
  ending: returned
  run:
    task: Where can I read about lighthouse optics?
    arg: {}
    seed: 0
    fake_tools: []
interactions:
- request:
    method: POST
    uri: http://127.0.0.1:45271/v1/chat/completions
    headers:
      content-type:
      - application/json
    body: '{"model":"gpt-4o-mini","messages":[{"role":"system","content":"You are a librarian. Write one
      line a turn, in the house shorthand:\ntwo question marks, a tool and its query to use a tool; two
      exclamation marks to answer.\nYou have catalogue and shelf."},{"role":"user","content":"Where can
      I read about lighthouse optics?"}]}'
  response:
    status:
      code: 200
      message: OK
    headers:
      content-type:
      - application/json
    body:
      string: '{"id":"chatcmpl-c2094cac629f6fbed82c07cd","object":"chat.completion","created":1767225600,"model":"gpt-4o-mini","choices":[{"index":0,"message":{"role":"assistant","content":"??
        catalogue Fresnel lenses","refusal":null,"annotations":[]},"logprobs":null,"finish_reason":"stop"}],"usage":{"prompt_tokens":70,"completion_tokens":6,"total_tokens":76,"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}}}'
  loopsim:
    started: 0.5751
    seconds: 0.2232
#-
    tool_results:
    - name: catalogue
      arguments: '{"query": "Fresnel lenses"}'
      result: Two books mention Fresnel lenses.
      is_error: false
      started: 0.9376
      seconds: 0.0
#-
- request:
    method: POST
    uri: http://127.0.0.1:45271/v1/chat/completions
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
      string: '{"id":"chatcmpl-0a5d2f346baa9455e3e70682","object":"chat.completion","created":1767225600,"model":"gpt-4o-mini","choices":[{"index":0,"message":{"role":"assistant","content":"??
        shelf Lenses of the Coast","refusal":null,"annotations":[]},"logprobs":null,"finish_reason":"stop"}],"usage":{"prompt_tokens":87,"completion_tokens":7,"total_tokens":94,"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}}}'
  loopsim:
    started: 0.9447
    seconds: 0.2022
    body_from: -1
    edits:
    - from_end: 2
      cut: 0
      insert: ',{"role":"assistant","content":"?? catalogue Fresnel lenses"},{"role":"user","content":"Result:
        Two books mention Fresnel lenses."}'
#-
    tool_results:
    - name: shelf
      arguments: '{"query": "Lenses of the Coast"}'
      result: Lenses of the Coast is on the second floor.
      is_error: false
      started: 1.2791
      seconds: 0.0
#-
- request:
    method: POST
    uri: http://127.0.0.1:45271/v1/chat/completions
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
      string: '{"id":"chatcmpl-82e2e662f728b4fa42485e3a","object":"chat.completion","created":1767225600,"model":"gpt-4o-mini","choices":[{"index":0,"message":{"role":"assistant","content":"!!
        Start with Lenses of the Coast, on the second floor.","refusal":null,"annotations":[]},"logprobs":null,"finish_reason":"stop"}],"usage":{"prompt_tokens":107,"completion_tokens":13,"total_tokens":120,"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":0},"completion_tokens_details":{"reasoning_tokens":0}}}'
  loopsim:
    started: 1.2832
    seconds: 0.2089
    body_from: -1
    edits:
    - from_end: 2
      cut: 0
      insert: ',{"role":"assistant","content":"?? shelf Lenses of the Coast"},{"role":"user","content":"Result:
        Lenses of the Coast is on the second floor."}'
#-
end: true
