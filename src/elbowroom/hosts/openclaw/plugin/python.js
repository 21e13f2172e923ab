// The line to Elbowroom's Python process, which is started on first use and again whenever it has died.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const PROTOCOL = 1;
const TIMEOUT_MS = 90_000;

class Lost extends Error {}

export class Python {
  #launch;
  #warn;
  #timeoutMs;
  #running = null;
  #nextId = 0;

  constructor(launch, warn, timeoutMs = TIMEOUT_MS) {
    this.#launch = launch;
    this.#warn = warn;
    this.#timeoutMs = timeoutMs;
  }

  // Every method may be repeated safely, so a request that a dying process took with it is sent once more.
  async call(method, params) {
    try {
      return await this.#send(method, params);
    } catch (error) {
      if (!(error instanceof Lost)) throw error;
      this.#warn(`${error.message}; starting it again`);
      return await this.#send(method, params);
    }
  }

  #send(method, params) {
    const id = this.#nextId++;
    const line = JSON.stringify({ id, protocol: PROTOCOL, method, params }) + "\n";
    const { child, waiting, stop } = (this.#running ??= this.#start());
    return new Promise((resolve, reject) => {
      // This timer is also what keeps Node alive while an answer is due.
      const timer = setTimeout(() => {
        reject(new Error(`Python gave no answer to ${method} within ${this.#timeoutMs} ms`));
        stop("was stopped");
      }, this.#timeoutMs);
      waiting.set(id, (error, result) => {
        clearTimeout(timer);
        waiting.delete(id);
        if (error) reject(error);
        else resolve(result);
      });
      child.stdin.write(line);
    });
  }

  #start() {
    const [program, ...args] = this.#launch.command;
    const child = spawn(program, args, { env: { ...this.#launch.env, ...process.env }, windowsHide: true });
    const waiting = new Map();
    const stop = (cause) => {
      if (this.#running?.child === child) this.#running = null;
      child.kill("SIGKILL");
      for (const settle of waiting.values()) settle(new Lost(`Python ${cause}`));
    };
    child.on("error", (error) => stop(`could not be started: ${error.message}`));
    child.on("close", (code, signal) => stop(`ended with ${signal ?? `status ${code}`}`));
    child.stdin.on("error", (error) => stop(`stopped reading: ${error.message}`));
    createInterface({ input: child.stderr }).on("line", this.#warn);
    createInterface({ input: child.stdout }).on("line", (line) => {
      try {
        const { id, error, result } = JSON.parse(line);
        waiting.get(id)?.(error && new Error(error), result);
      } catch {
        this.#warn(`Python printed: ${line.slice(0, 200)}`);
      }
    });
    // An idle process must not keep a one-shot `openclaw agent` from ending.
    for (const handle of [child, child.stdin, child.stdout, child.stderr]) handle.unref?.();
    return { child, waiting, stop };
  }
}
