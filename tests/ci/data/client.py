"""A command that asks the model once."""

import json
import os
import urllib.request

body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "hi"}]})
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
request = urllib.request.Request(url, body.encode(), {"content-type": "application/json"})
print(urllib.request.urlopen(request).read())
