// The bridge against stand-ins for Python that misbehave. test_bridge.py runs this in OpenClaw's plug-in folder.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Bridge } from "./bridge.js";
import { Engine } from "./engine.js";

function standIn(onLine, timeoutMs) {
  const warnings = [];
  const program = `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method, reply, failure } = JSON.parse(line);
    const answer = (result) => console.log(JSON.stringify({ id, result }));
    ${onLine}
  })`;
  const launch = { command: [process.execPath, "-e", program] };
  return { bridge: new Bridge(launch, (text) => warnings.push(text), timeoutMs), warnings };
}

test("stray output is reported and answers still find their requests", async () => {
  const { bridge, warnings } = standIn(`console.log("hello"); setTimeout(answer, id ? 0 : 50, method);`);
  assert.deepEqual(await Promise.all([bridge.call("a"), bridge.call("b")]), [{ result: "a" }, { result: "b" }]);
  assert.match(warnings[0], /printed: hello/);
});

test("a process that hangs is replaced", async () => {
  const { bridge } = standIn(`if (method !== "hang") answer(process.pid);`, 5000);
  const first = await bridge.call("pid");
  assert.match((await bridge.call("hang")).error, /no answer/);
  assert.notEqual((await bridge.call("pid")).result ?? first.result, first.result);
});

test("a request that kills the process is tried twice, and its cause is told once", async () => {
  const { bridge, warnings } = standIn("if (id > 3) return answer(id); console.error('why'); process.exit(3);");
  assert.match((await bridge.call("a")).error, /status 3: why/);
  await bridge.call("a");
  assert.equal(warnings.length, 1);
  assert.deepEqual(await bridge.call("a"), { result: 4 });
});

test("the model's reply, or its failure, goes back to Python", async () => {
  const { bridge } = standIn(`method ? console.log(JSON.stringify({ id, question: "Q" })) : answer(reply ?? failure);`);
  assert.deepEqual(await bridge.call("a", {}, async (question) => `${question}A`), { result: "QA" });
  assert.deepEqual(await bridge.call("a", {}, () => Promise.reject(new Error("busy"))), { result: "busy" });
});

test("once Elbowroom is removed, nothing is started and nothing is said", async () => {
  const bridge = new Bridge({ command: ["no-such-python"], needs: ["no-such-file"] }, assert.fail);
  assert.deepEqual(await bridge.call("a"), { error: "Elbowroom is no longer installed" });
});

test("with no Python at all, nothing throws and OpenClaw compacts by itself", async () => {
  const engine = new Engine(new Bridge({ command: ["no-such-python"] }, () => {}), async () => "delegated");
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
    return views.length ? { result: { messages: views.shift(), tokens: 1 } } : { error: "gone" };
  };
  const slot = new Engine({ call }).contextEngine();
  const runtimeSettings = { limits: { promptTokenBudget: 100 } };
  const ask = async (messages, tokenBudget) =>
    (await slot.assemble({ sessionId: "s", messages, tokenBudget, runtimeSettings })).messages;

  const opening = await ask(["a", "b", "c"].map(digest), 100);
  await ask(opening, 90);

  assert.deepEqual(await ask(structuredClone(opening), 80), [digest("second")]);
  assert.deepEqual(histories, [3, 3, 3]);
});
