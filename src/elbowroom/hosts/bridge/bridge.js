// The JavaScript end of the bridge. `elbowroom install` copies it beside a host's plug-in, with a `launch.json`.
// Python is started on first use, and again whenever it has died. `__init__.py` describes the lines.
import { AsyncResource } from "node:async_hooks";
import { spawn } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const PROTOCOL = 1;
const TIMEOUT_MS = 90_000;

class Lost extends Error {}

// How to start Python, and the definitions of the recall and search tools.
export const readLaunch = (url) => JSON.parse(readFileSync(url, "utf8"));

// A package manager removes Elbowroom without telling the hosts. A plug-in then does nothing, silently.
export const isInstalled = (launch) => (launch.needs ?? []).every((path) => existsSync(path));

// What a plug-in remembers of each conversation. The least recently used are forgotten.
export function recent(most, fresh) {
  const states = new Map();
  return (id) => {
    const state = states.get(id) ?? fresh();
    states.delete(id);
    states.set(id, state);
    if (states.size > most) states.delete(states.keys().next().value);
    return state;
  };
}

// Python names a message that it did not change by its index.
export const resolved = (view, messages) => view.map((one) => (typeof one === "number" ? messages[one] : one));

export class Bridge {
  #launch;
  #warn;
  #timeoutMs;
  #running = null;
  #nextId = 0;

  constructor(launch, warn, timeoutMs = TIMEOUT_MS) {
    let last;
    this.#launch = launch;
    this.#timeoutMs = timeoutMs;
    this.#warn = (message) => {
      if (message !== last && isInstalled(launch)) warn((last = message));
    };
  }

  // Gives `{ result }` or `{ error }`, and never throws. `ask(question)` puts a question to the host's model.
  async call(method, params, ask) {
    // A host may tie its model to the caller's async context, which Python's lines do not arrive in.
    ask &&= AsyncResource.bind(ask);
    try {
      if (!isInstalled(this.#launch)) return { error: "Elbowroom is no longer installed" };
      // Every method may be repeated safely, so a request that a dying process took with it is sent once more.
      const again = (error) => (error instanceof Lost ? this.#send(method, params, ask) : Promise.reject(error));
      return { result: await this.#send(method, params, ask).catch(again) };
    } catch (error) {
      this.#warn(`${method} failed, and the work goes on without it: ${error.message}`);
      return { error: error.message };
    }
  }

  // The text of a recall or a search.
  async tool(session, name, args) {
    const { result, error } = await this.call("tool", { session, name, arguments: args });
    return result ?? `[elbowroom: the call failed: ${error}.]`;
  }

  // The same as content blocks of pi and OpenClaw, which may hold images.
  async toolContent(session, name, args) {
    const { result, error } = await this.call("tool_content", { session, name, arguments: args });
    return result ?? [{ type: "text", text: `[elbowroom: the call failed: ${error}.]` }];
  }

  // Python finishes what it was asked, and ends.
  close() {
    this.#running?.child.stdin.end();
    this.#running = null;
  }

  #send(method, params, ask) {
    const id = this.#nextId++;
    const request = JSON.stringify({ id, protocol: PROTOCOL, method, params, ask: Boolean(ask) });
    const { child, waiting, stop } = (this.#running ??= this.#start());
    return new Promise((resolve, reject) => {
      let timer;
      // The timer is also what keeps Node alive while an answer is due.
      const write = (line) => {
        timer = setTimeout(() => {
          reject(new Error(`Python gave no answer to ${method} within ${this.#timeoutMs} ms`));
          stop("was stopped");
        }, this.#timeoutMs);
        child.stdin.write(line + "\n");
      };
      waiting.set(id, async (message) => {
        clearTimeout(timer);
        if ("question" in message) {
          const failed = (error) => ({ failure: String(error?.message ?? error) });
          const answer = await ask(message.question).then((reply) => ({ reply }), failed);
          if (waiting.has(id)) write(JSON.stringify({ id, ...answer }));
          return;
        }
        waiting.delete(id);
        if ("error" in message) reject(message.error instanceof Lost ? message.error : new Error(message.error));
        else resolve(message.result);
      });
      write(request);
    });
  }

  #start() {
    const { command, env, cwd } = this.#launch;
    const child = spawn(command[0], command.slice(1), { cwd, env: { ...env, ...process.env }, windowsHide: true });
    const waiting = new Map();
    let complaint = "";
    const stop = (cause) => {
      if (this.#running?.child === child) this.#running = null;
      child.kill("SIGKILL");
      for (const hear of waiting.values()) hear({ error: new Lost(`Python ${cause}`) });
    };
    child.on("error", (error) => stop(`could not be started: ${error.message}`));
    child.on("close", (code, signal) => stop(`ended with ${signal ?? `status ${code}`}${complaint}`));
    // A process that no longer reads is ending, and its last words say why.
    child.stdin.on("error", () => {});
    createInterface({ input: child.stderr }).on("line", (line) => (complaint = `: ${line.slice(0, 500)}`));
    createInterface({ input: child.stdout }).on("line", (line) => {
      try {
        const message = JSON.parse(line);
        waiting.get(message.id)?.(message);
      } catch {
        this.#warn(`Python printed: ${line.slice(0, 200)}`);
      }
    });
    // An idle process must not keep a host from ending.
    for (const handle of [child, child.stdin, child.stdout, child.stderr]) handle.unref?.();
    return { child, waiting, stop };
  }
}
