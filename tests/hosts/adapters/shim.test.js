// The plug-in's line to Python, against stand-ins that misbehave. Run by test_openclaw_shim.py.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Engine } from "../../../src/elbowroom/hosts/openclaw/plugin/engine.js";
import { Python } from "../../../src/elbowroom/hosts/openclaw/plugin/python.js";

function standIn(onRequest, timeoutMs) {
  const warnings = [];
  const program = `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method } = JSON.parse(line);
    const answer = (result) => console.log(JSON.stringify({ id, result }));
    ${onRequest}
  })`;
  const launch = { command: [process.execPath, "-e", program] };
  return { python: new Python(launch, (text) => warnings.push(text), timeoutMs), warnings };
}

test("stray output is reported and answers still find their requests", async () => {
  const { python, warnings } = standIn(`console.log("hello"); setTimeout(answer, id ? 0 : 50, method);`);
  assert.deepEqual(await Promise.all([python.call("a"), python.call("b")]), ["a", "b"]);
  assert.match(warnings[0], /printed: hello/);
});

test("a process that hangs is replaced", async () => {
  const { python } = standIn(`if (method !== "hang") answer(process.pid);`, 5000);
  const first = await python.call("pid");
  await assert.rejects(python.call("hang"), /no answer/);
  assert.notEqual(await python.call("pid"), first);
});

test("a request that kills the process is tried twice and no more", async () => {
  const { python, warnings } = standIn("process.exit(3);");
  await assert.rejects(python.call("a"), /status 3/);
  assert.equal(warnings.length, 1);
});

test("with no Python at all, nothing throws and OpenClaw compacts by itself", async () => {
  const python = new Python({ command: ["no-such-python"] }, () => {});
  const engine = new Engine(python, () => {}, async () => "delegated");
  const slot = engine.contextEngine();
  const messages = [{ role: "user", content: "Hello." }];
  const result = { content: [{ type: "text", text: "output" }], details: { exitCode: 0 } };

  assert.deepEqual((await slot.assemble({ sessionId: "s", messages })).messages, messages);
  assert.deepEqual(await slot.commitTurn({ sessionId: "s", messages }), { status: "committed" });
  assert.equal(await slot.compact({ sessionId: "s" }), "delegated");
  assert.deepEqual(await engine.shrink({ toolName: "exec", result }, {}), { result });
  assert.match((await engine.answer("s", "elbowroom_recall", {})).content[0].text, /could not be started/);
});

test("a turn that loses Python keeps its last view", async () => {
  const digest = (content) => ({ role: "user", content });
  const views = [[digest("first"), 2], [digest("second")]];
  const histories = [];
  const call = async (_, { messages }) => {
    histories.push(messages.length);
    if (!views.length) throw new Error("gone");
    return { messages: views.shift(), tokens: 1 };
  };
  const slot = new Engine({ call }, () => {}).contextEngine();
  const runtimeSettings = { limits: { promptTokenBudget: 100 } };
  const ask = async (messages, tokenBudget) =>
    (await slot.assemble({ sessionId: "s", messages, tokenBudget, runtimeSettings })).messages;

  const opening = await ask(["a", "b", "c"].map(digest), 100);
  await ask(opening, 90);

  assert.deepEqual(await ask(structuredClone(opening), 80), [digest("second")]);
  assert.deepEqual(histories, [3, 3, 3]);
});
