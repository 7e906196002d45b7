"""A small agent for any of the three APIs. Each test adds its own last lines."""
import http.client
import json
import os
import subprocess
import sys
import time
from urllib.parse import urlparse

API = os.environ["API"]
BASE = urlparse(os.environ.get("OPENAI_BASE_URL") or os.environ["ANTHROPIC_BASE_URL"] + "/v1")
ROUTE = {"anthropic": "/messages", "openai-responses": "/responses", "openai-chat": "/chat/completions"}[API]
HISTORY = "input" if API == "openai-responses" else "messages"


def given(name):
    with open(os.environ["AGENT_FIX_" + name]) as file:
        return file.read()


def send(route=ROUTE, method="POST", **fields):
    body = {"model": "dearest", "tools": [{"name": "bash"}], HISTORY: [{"role": "user", "content": "Go."}]} | fields
    connection = http.client.HTTPConnection(BASE.netloc)
    headers = {"authorization": "Bearer own", "x-api-key": "own", "openai-project": "other", "anthropic-beta": "a,context-1m-x"}
    connection.request(method, BASE.path + route, json.dumps(body), headers)
    return connection


def call(**fields):
    reply = send(**fields).getresponse()
    return reply.status, reply.read().decode()


def shell(command):
    return subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def work():
    history = [{"role": "user", "content": given("TASK")}]
    while True:
        reply = json.loads(call(**{HISTORY: history})[1])
        if API == "anthropic":
            said = [{"role": "assistant", "content": reply["content"]}]
            told = [{"role": "user", "content": [{"type": "tool_result", "tool_use_id": use["id"], "content": shell(**use["input"])}]}
                    for use in reply["content"] if use["type"] == "tool_use"]
        elif API == "openai-responses":
            said = reply["output"]
            told = [{"type": "function_call_output", "call_id": use["call_id"], "output": shell(**json.loads(use["arguments"]))}
                    for use in said if use["type"] == "function_call"]
        else:
            said = [reply["choices"][0]["message"]]
            told = [{"role": "tool", "tool_call_id": use["id"], "content": shell(**json.loads(use["function"]["arguments"]))}
                    for use in said[0].get("tool_calls", [])]
        if not told:
            return
        history += said + told


