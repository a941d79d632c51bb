"""Loops with no tools, steered in the ways that people really write."""

import json
import re
import time
import urllib.request
import zlib
from typing import Literal

from pydantic import BaseModel


def messages(prompt, system):
    first = [{"role": "system", "content": system}] if system else []
    return [*first, {"role": "user", "content": prompt}]


def llm(prompt, system=None, **options):
    body = json.dumps({"model": "m", "messages": messages(prompt, system), **options}).encode()
    with urllib.request.urlopen("https://provider.invalid/v1/chat/completions", body) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def review_with_no_system_prompt(task):
    draft = llm(f"Write a short essay about: {task}")
    for _ in range(6):
        notes = llm(f"Review this. If it is good reply with APPROVED, else give notes.\n{draft}")
        if "APPROVED" in notes:
            return {"status": "approved", "draft": draft}
        draft = llm(f"Revise the draft using the notes.\nDraft: {draft}\nNotes: {notes}")
    return {"status": "out of rounds", "draft": draft}


def scored(task):
    draft = llm(task, "You are a poet.")
    while int(llm(draft, "Rate the poem from 1 to 10. Give just the number.")) < 8:
        draft = llm("Improve: " + draft, "You are a poet.")
    return draft


def json_verdict(task):
    critic = 'You are a critic. Respond in JSON: {"approved": true or false, "notes": "..."}'
    for _ in range(8):
        draft = llm(task, "You are a writer.")
        if json.loads(llm(draft, critic, response_format={"type": "json_object"}))["approved"]:
            return draft
    raise RuntimeError("no approval", draft)


def yes_or_no(task):
    for _ in range(9):
        draft = llm(task, "Write.")
        if llm(draft, "Is the task complete? Answer yes or no.").lower().startswith("yes"):
            return draft, "ok"
    return draft, "gave up"


class Person(BaseModel):
    name: str
    age: int


def validating_parser(task):
    problem = ""
    for _ in range(4):
        try:
            return Person.model_validate_json(
                llm(f"Return a JSON object with keys name and age.\n{task}\n{problem}")
            )
        except ValueError as error:
            problem = str(error)
    raise ValueError(problem)


def fenced_parser(task):
    while True:
        text = llm(f'Give JSON with the field "answer", in a fenced code block.\n{task}')
        if found := re.search(r"```json\s*(.*?)```", text or "", re.DOTALL):
            return json.loads(found[1])["answer"]


def word_router(task):
    notes = []
    for _ in range(12):
        who = llm(task + str(notes), "Choose who acts next: researcher, writer, or FINISH.")
        if who == "FINISH":
            return {"done": True, "notes": notes}
        notes.append(llm(task, {"researcher": "Find facts.", "writer": "Write prose."}[who]))
    return {"done": False, "notes": notes}


class Route(BaseModel):
    next: Literal["researcher", "coder", "FINISH"]


ROUTE = {"type": "json_schema", "json_schema": {"name": "r", "schema": Route.model_json_schema()}}


def structured_router(task):
    notes = []
    while True:
        reply = llm(task + str(notes), "Route.", response_format=ROUTE)
        if (who := Route.model_validate_json(reply).next) == "FINISH":
            return notes
        notes.append(llm(task, f"You are the {who}."))


def debate_with_a_clock_in_the_prompt(task):
    said = [task]
    while not said[-1].endswith("[END]"):
        who = ("the optimist", "the sceptic")[len(said) % 2]
        system = f"You are {who}. It is {time.ctime()}, turn {len(said)}. Close with [END]."
        said.append(llm("\n".join(said), system))
    return said


def continue_word(task):
    parts = [llm(task, "If more work remains, end with CONTINUE.")]
    while "CONTINUE" in parts[-1]:
        parts.append(llm(task + parts[-1], "If more work remains, end with CONTINUE."))
    return parts


def answer_tags(task):
    for _ in range(10):
        task += llm(task, "When you know, give the answer in <answer></answer> tags.")
        if found := re.search(r"<answer>(.*?)</answer>", task):
            return found[1]
    return "No answer. " + task


def pipeline(task):
    return llm("Proofread this text: " + llm("Expand this outline: " + llm("Outline: " + task)))


def fan_out(task):
    return [llm(f"Summarise {place}") for place in ("France", "Spain", "Italy", "Peru")]


def endless_retry(task):
    while True:
        try:
            return llm(task)
        except Exception:
            time.sleep(1)


def secret_finish(task):
    for _ in range(7):
        if zlib.crc32((text := llm(task)).encode()) == zlib.crc32(b"xyzzy"):
            return text
    return None


def secret_continue(task):
    while True:
        for _ in range(3):
            try:
                text = llm(task)
                break
            except Exception:
                time.sleep(1)
        if sum(map(ord, text[:2])) != 128:  # "@@"
            return text
        task += text


def never_ends(task):
    while True:
        task = llm(task)


def counts_one_route(task):
    notes, searches = [], 0
    router = 'Reply in JSON: {"next": "research" | "write" | "finish"}'
    while (who := json.loads(llm(task + str(notes), router))["next"]) != "finish":
        if (searches := searches + (who == "research")) > 5:
            raise RuntimeError("too much research", notes)
        notes.append(llm(task, "Do the next piece of work."))
    return notes


def only_one_speaker_can_finish(task):
    said = [task]
    for _ in range(8):
        who = llm(said[-1], "Pick the next speaker from: planner, closer")
        said.append(llm(said[-1], "Wrap up. End with DONE." if who == "closer" else "Plan."))
        if "DONE" in said[-1]:
            return said
    raise RuntimeError("out of rounds", said)


def review_with_a_judge(task):
    findings, repeats = [], 0
    for _ in range(12):
        draft = llm(task + str(findings), "You are a writer.")
        if "APPROVED" in (finding := llm(draft, "Review it, or say APPROVED.")):
            return draft
        question = f"Earlier: {findings}\nNew: {finding}"
        repeats += llm(question, "Is the new defect of the same class? Say YES or NO.") == "YES"
        findings.append(finding)
        if repeats == 2:
            break
    raise RuntimeError("not approved", draft)


def strict_selector(task):
    said = []
    for _ in range(6):
        who = llm(task + str(said), "People:\n- Ann: facts\n- Bo: prose\nName one, or FINISH.")
        if who not in ("Ann", "Bo"):
            return ("ok" if who == "FINISH" else "bad speaker"), said
        said.append(llm(task, f"You are {who}."))
    return "out of rounds", said
