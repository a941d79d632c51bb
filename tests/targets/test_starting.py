"""Every kind of target is handed the task in the form that it takes."""

import asyncio
import dataclasses
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict

import pytest
from fastapi import BackgroundTasks, Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse
from openai import OpenAI
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.routing import Route

from loopsim.adapters.asgi import HttpError
from loopsim.adapters.frameworks import Launch
from loopsim.adapters.start import Starter
from loopsim.adapters.target import Method
from loopsim.errors import UsageError

TASK = "Find lighthouses."
ASKED = [{"role": "user", "content": TASK}]


def starter(target, endpoint=None, **arguments):
    return Starter(Launch(target, TASK, arguments, endpoint), None, None)


def outcome(started):
    async def finish(result):
        result = await result
        return [piece async for piece in result] if inspect.isasyncgen(result) else result

    result = started.start()
    return asyncio.run(finish(result)) if inspect.isawaitable(result) else result


class Turn(BaseModel):
    role: str
    content: str


class Chat(BaseModel):
    session_id: str
    message: str
    max_steps: int = 7


class Conversation(BaseModel):
    model: str
    messages: list[Turn]


@dataclasses.dataclass
class Ticket:
    user_id: str
    description: str


class State(TypedDict):
    question: str


def annotated(hint):
    def run(given):
        return given

    run.__annotations__["given"] = hint
    return run


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (lambda messages: messages, ASKED),
        (annotated(list[dict]), ASKED),
        (annotated("list[Turn] | None"), [Turn(**ASKED[0])]),
        (annotated(Chat), Chat(session_id="loopsim", message=TASK)),
        (annotated(Conversation), Conversation(model="gpt-4o", messages=ASKED)),
        (annotated(Ticket), Ticket("loopsim", TASK)),
        (annotated(State), {"question": TASK}),
        (lambda message, history: (message, history), (TASK, [])),
        (lambda user_id, text: (user_id, text), ("loopsim", TASK)),
        (lambda *words: words, (TASK,)),
    ],
)
def test_the_task_takes_the_parameters_form(target, expected):
    assert outcome(starter(target)) == expected


class Agent:
    def __init__(self, api_key, model, client: OpenAI, steps=3):
        self.settings, self.heard = (api_key, model, type(client), steps), []

    def chat(self, text, style="plain"):
        self.heard.append(text)
        return self.settings, style, list(self.heard)


@pytest.mark.parametrize("target", [Agent, Method(Agent, "chat")])
def test_a_class_is_made_once_and_can_be_started_again_from_any_thread(target, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy")
    started = starter(target, steps=9, style="terse")
    started.start()
    with ThreadPoolExecutor() as pool:
        again = pool.submit(started.start).result()
    assert again == (("sk-dummy", "gpt-4o", OpenAI, 9), "terse", [TASK, TASK])


def test_limits_are_never_made_up_and_are_all_asked_for_at_once():
    class Capped:
        def __init__(self, model, max_steps: int, budget): ...
        def run(self, task): ...

    with pytest.raises(UsageError, match="--arg max_steps=JSON --arg budget=JSON"):
        starter(Capped)


@asynccontextmanager
async def lifespan(_):
    yield {"greeting": "ready"}


app = FastAPI(lifespan=lifespan)


@app.post("/chat")
def chat(body: Chat, request: Request, user: Annotated[str, Depends(lambda: "ann")]):
    in_main = threading.current_thread() is threading.main_thread()
    return [body.message, body.max_steps, user, request.state.greeting, in_main]


@app.post("/threads/{thread}/events")
async def events(thread: int, body: Conversation, x_tenant: Annotated[str, Header()]):
    return StreamingResponse(iter([f"{thread} {x_tenant}", body.messages[0].content]))


@app.get("/search")
def search(q: str, later: BackgroundTasks):
    later.add_task(asyncio.Event().wait)
    return q


@app.post("/give-up")
def give_up(body: Chat):
    raise HTTPException(504, "out of steps")


@app.post("/crash")
def crash(body: Chat):
    raise KeyError("lost")


@pytest.mark.parametrize("target", [app, chat])
def test_an_endpoint_runs_as_its_server_would_run_it(target):
    started = starter(target, max_steps=2)
    assert outcome(started) == outcome(started) == [TASK, 2, "ann", "ready", False]


def test_a_streamed_reply_comes_in_pieces():
    assert outcome(starter(app, "POST /threads/5/events")) == ["5 loopsim", TASK]


def test_the_reply_does_not_wait_for_background_work():
    assert outcome(starter(app, "get /search")) == TASK


@pytest.mark.parametrize(("path", "status"), [("/give-up", 504), ("/crash", 500)])
def test_an_error_status_is_raised(path, status):
    with pytest.raises(HttpError) as raised:
        outcome(starter(app, path))
    assert raised.value.status == status


def test_an_app_that_describes_nothing_finds_the_task_under_its_own_name():
    async def handle(request):
        return JSONResponse((await request.json())["prompt"])

    assert outcome(starter(Starlette(routes=[Route("/", handle, methods=["POST"])]))) == TASK


def test_an_unclear_or_wrong_endpoint_is_refused_with_the_choices():
    two = Starlette(routes=[Route(path, print, methods=["POST"]) for path in ("/ask", "/chat")])
    with pytest.raises(UsageError, match="--endpoint 'POST /ask' or --endpoint 'POST /chat'"):
        starter(two)
    with pytest.raises(UsageError, match="POST /chat"):
        starter(app, "POST /chats")
    with pytest.raises(UsageError, match="needs an ASGI app"):
        starter(Agent, "POST /chat")
