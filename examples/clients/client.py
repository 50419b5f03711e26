"""Posts each id after the URL on the command line, and prints its status."""

import json
import sys
import urllib.error
import urllib.request


def post(url: str, item: str) -> int:
    headers = {"Authorization": "Bearer shared", "Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps({"model": item}).encode(), headers)
    try:
        with urllib.request.urlopen(request) as response:
            response.read()
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


for argument in sys.argv[2:]:
    print(post(sys.argv[1], argument))
