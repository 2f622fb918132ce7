// The installed package, against its real program.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { getEventListeners, once } from "node:events";
import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { PassThrough, Readable, type Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

import jobwarden, { type Event, type OpenOptions, type Session, ServerError, type StartRequest } from "jobwarden";

const PATIENCE_MS = 60_000;
const patiently = { waitMs: PATIENCE_MS };
const SLEEPER = "echo up; exec sleep 300";
const scratch = realpathSync(mkdtempSync(join(tmpdir(), "jobwarden-")));
const home = join(scratch, "home");
after(() => {
  rmSync(scratch, { recursive: true });
});

function open(options: OpenOptions = {}): Promise<Session> {
  return jobwarden.open({ home, ...options });
}

/** A zombie that nobody has reaped has no command line. */
function isAlive(pid: number | undefined): boolean {
  assert(pid);
  try {
    if (process.platform !== "linux") return process.kill(pid, 0);
    return readFileSync(`/proc/${String(pid)}/cmdline`).length > 0;
  } catch {
    return false;
  }
}

async function gone(pid: number | undefined): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  while (isAlive(pid)) {
    assert(Date.now() < deadline, `${String(pid)} is still alive`);
    await sleep(10);
  }
}

async function next(events: AsyncIterator<Event, undefined>, kind: Event["event"]): Promise<Event> {
  for (;;) {
    const { value } = await events.next();
    assert(value, `the events ended without ${kind}`);
    if (value.event === kind) return value;
  }
}

/** The arguments of a node that opens a session, starts a job, prints its pid, and goes on with `then`. */
function host(then: string): string[] {
  const script = `
    const session = await (await import("jobwarden")).open({ home: ${JSON.stringify(home)} });
    console.log(String((await session.start("${SLEEPER}", { until: "up", waitMs: 60000 })).pid));
    ${then}`;
  return ["--input-type=module", "--eval", script];
}

test("a command gives its output and code, and takes a directory and variables", async () => {
  await using session = await open();
  const result = await session.start("echo $SOME_WORD $PWD; exit 3", {
    ...patiently,
    cwd: scratch,
    env: { SOME_WORD: "é" },
  });
  assert.deepEqual([result.output, result.exitCode, result.success], [`é ${scratch}\n`, 3, false]);
  assert.equal((await session.start(["echo", "$HOME", ""], patiently)).output, "$HOME \n");
});

test("a job is sent to, read, listed and killed, by its result or its name", async () => {
  await using session = await open();
  const job = await session.start("cat", { stdin: true, name: "cat", labels: { someKey: "a" }, waitMs: 0 });
  assert.equal((await session.send(job, "hi\n", { ...patiently, until: "hi" })).match, "hi");
  assert.equal((await session.read("cat", { tail: 1 })).output, "hi\n");
  const record = await session.list(job);
  assert.deepEqual([record.labels, record.processes.length], [{ someKey: "a" }, 1]);
  assert.deepEqual((await session.list()).jobs.map(({ name }) => name), ["cat"]);
  assert.equal((await session.kill(job, { signal: "HUP" })).signal, "SIGHUP");
});

test("a stack comes up from its file once", async () => {
  await using session = await open();
  const stack = join(scratch, "Procfile");
  writeFileSync(stack, `worker: ${SLEEPER}`);
  const first = await session.start({ stack, ...patiently });
  const again = await session.start({ stack, ...patiently });
  assert.deepEqual(again.jobs.map((row) => [row.job, row.name, row.ready]), [[first.jobs[0]?.job, "worker", true]]);
});

test("calls on several jobs give a row for each", async () => {
  await using session = await open();
  const batch = await session.start({ commands: ["echo a", "exit 2"], parallel: 1, ...patiently });
  assert.deepEqual(batch.jobs.map((row) => [row.output, row.exitCode]), [["a\n", 0], ["", 2]]);
  const first = await session.start(SLEEPER, { waitMs: 0 });
  const jobs = [first, await session.start("true", { after: [first], waitMs: 0 })];
  const waited = await session.wait({ jobs, all: true, waitMs: 0 });
  assert.deepEqual(waited.jobs.map((row) => row.status), ["running", "queued"]);
  assert.equal((await session.kill({ jobs })).jobs[0]?.status, "killed");
});

test("bad input rejects with its kind, and the session goes on", async () => {
  await using session = await open();
  await assert.rejects(session.read("nothing"), { name: "JobwardenError", kind: "not_found" });
  await assert.rejects(session.start(["/no/such/program"]), { kind: "spawn_failed", job: /^j\d+$/ });
  await assert.rejects(session.start("true", { waitMs: Infinity }), { kind: "invalid_argument" });
  await assert.rejects(session.start("echo \ud800"), { kind: "invalid_argument" });
  await assert.rejects(session.events("nothing").next(), { kind: "not_found" });
  // @ts-expect-error -- the compiler knows the arguments too
  await assert.rejects(session.start("true", { wiatMs: 1 }), { message: /wiat_ms/ });
  assert((await session.start("true", patiently)).success);
});

test("settings reach the program, and a bad one is named", async () => {
  await using session = await open({ cwd: scratch, wrap: ["env", "A=it's b"], maxWaitMs: 30_000, redact: true });
  const result = await session.start("echo $A $PWD", patiently);
  assert.equal(result.output, `it's b ${scratch}\n`);
  assert.match(result.detail ?? "", /30000 ms/);
  await assert.rejects(open({ envPolicy: "some" }), { name: "ServerError", message: /--env-policy/ });
  await assert.rejects(open({ program: join(scratch, "missing") }), { message: /could not be started/ });
  await assert.rejects(open({ home: join(process.execPath, "home") }), { kind: "storage" });
});

test("output arrives live and whole, and a job's events end with it", async () => {
  await using session = await open();
  const script = String.raw`printf '\303'; read -r _; printf '\251\377'; seq 100000`;
  const job = await session.start(script, { stdin: true, waitMs: 0 });
  const [text, data]: [string[], Uint8Array[]] = [[], []];
  let last;
  for await (last of session.events(job)) {
    if (last.event !== "output") continue;
    if (data.length === 0) await session.send(job, "\n", { waitMs: 0 });
    text.push(last.output);
    data.push(last.data);
  }
  const lines = Array.from({ length: 100_000 }, (_, index) => `${String(index + 1)}\n`).join("");
  assert(text.join("") === `é\ufffd${lines}`);
  assert(Buffer.concat(data).equals(Buffer.from(`\xc3\xa9\xff${lines}`, "latin1")));
  assert(last?.event === "ended" && last.success);
});

test("a session's events miss no later job, and end at an abort or a close", async () => {
  const session = await open();
  const abort = new AbortController();
  const [events, aborted] = [session.events({ output: false }), session.events({ abortSignal: abort.signal })];
  await session.start("echo hi", { labels: { call: "7" }, ...patiently });
  const seen = [(await events.next()).value, (await events.next()).value];
  assert.deepEqual(seen.map((event) => [event?.event, event?.labels.call]), [["started", "7"], ["ended", "7"]]);
  await next(aborted, "ended");
  const [waiting, aborting] = [events.next(), aborted.next()];
  abort.abort();
  await assert.rejects(aborting, { name: "AbortError" });
  await session.close();
  assert.equal((await waiting).done, true);
});

test("an aborted start ends its job, and an aborted wait does not", async () => {
  await using session = await open();
  const [events, abort] = [session.events(), new AbortController()];
  const starting = session.start(SLEEPER, { ...patiently, abortSignal: abort.signal });
  const { job } = await next(events, "output");
  abort.abort();
  await assert.rejects(starting, { name: "AbortError" });
  await next(events, "ended");
  assert.equal((await session.list(job)).detail, "cancelled");

  const kept = await session.start(SLEEPER, { ...patiently, until: "up" });
  const waiting = session.wait(kept, { ...patiently, abortSignal: AbortSignal.timeout(20) });
  await assert.rejects(waiting, { name: "TimeoutError" });
  assert.equal((await session.list(kept)).status, "running");
});

test("callbacks refuse by a reason, by false and by throwing", async () => {
  const asked: StartRequest[] = [];
  await using session: Session = await open({
    onStart: async (start) => {
      asked.push(start);
      await session.list();
      if (start.command === "echo throw") throw new Error("oops");
      return { "echo reason": "not today", "echo false": false }[start.command];
    },
    onSend: ({ text }) => text !== "no\n",
  });
  for (const [command, message] of Object.entries({ reason: /not today/, false: /false/, throw: /oops/ })) {
    await assert.rejects(session.start(`echo ${command}`), { kind: "denied", message });
  }
  const job = await session.start(["cat"], { stdin: true, env: { A: "b" }, waitMs: 0 });
  assert.deepEqual([asked[3]?.argv, asked[3]?.env], [["cat"], { A: "b" }]);
  await assert.rejects(session.send(job, "no\n"), { kind: "denied" });
  assert.equal((await session.send(job, { text: "yes\n", until: "yes", ...patiently })).output, "yes\n");
  assert.equal((await session.list({ all: true })).jobs.length, 1);
});

test("a model's calls run in each dialect, and its mistakes are results", async () => {
  await using session = await open();
  for (const name of ["jobs", "bash", "shells", "channels", "process"] as const) {
    const tools = await session.tools(name);
    assert.deepEqual(tools.definitions("anthropic").map((it) => it.name), [...tools].map((it) => it.name));
    assert((await tools.call("made_up", {})).isError);
  }
  const shells = await session.tools("shells");
  const result = await shells.call("bash", '{"command": "echo $A $PWD"}', { env: { A: "b" }, cwd: scratch });
  assert(result.text.includes(`b ${scratch}`), result.text);
});

test("closing ends the jobs, and later calls say so", async () => {
  const session = await open();
  const { pid } = await session.start(SLEEPER, { ...patiently, until: "up" });
  await Promise.all([session.close(), session.close()]);
  assert(!isAlive(pid));
  await assert.rejects(session.list(), { kind: "not_running", message: /closed/ });
});

test("a dead server fails each call and stream, and takes its jobs", async () => {
  await using session = await open();
  const job = await session.start(SLEEPER, { ...patiently, until: "up" });
  const events = session.events();
  await next(events, "output");
  const calls = [session.wait(job, patiently), next(events, "ended")].map((call) => assert.rejects(call, ServerError));
  process.kill(session.pid, "SIGKILL");
  await Promise.all(calls);
  await assert.rejects(session.list(), ServerError);
  await gone(job.pid);
});

test("a killed host leaves nothing", async () => {
  const child = spawn(process.execPath, host("setInterval(() => {}, 1000)"), { stdio: ["ignore", "pipe", "inherit"] });
  const pid = Number(String(await once(child.stdout, "data")));
  assert(isAlive(pid));
  child.kill("SIGKILL");
  await gone(pid);
});

test("a host that forgets to close exits all the same, and leaves nothing", async () => {
  const { stdout } = await promisify(execFile)(process.execPath, host(""), { timeout: PATIENCE_MS });
  await gone(Number(stdout));
});

const ODD = Buffer.from([...Array(256).keys(), 13, 10, 12]);
/** Over five windows. */
const LARGE = Buffer.alloc(ODD.length * 21_000, ODD);

test("run gives both streams exactly, past the cap of the log and through via", async () => {
  const via = ["env", `PATH=${dirname(jobwarden.program())}:/usr/bin:/bin`, `JOBWARDEN_HOME=${join(scratch, "far")}`];
  for (const place of [{}, { via }]) {
    await using session = await open({ ...place, maxLogBytes: 1 << 20 });
    const done = await session.run(String.raw`cat; printf 'e\r\n' >&2; exit 3`, { input: LARGE });
    assert(done.stdout.equals(LARGE));
    assert.deepEqual([done.stderr, done.exitCode], [Buffer.from("e\r\n"), 3]);
  }
  await assert.rejects(open({ via, env: { A: "b" } }), { kind: "invalid_argument" });
});

test("run decodes, checks, times out, ends what is left, and is in no list", async () => {
  await using session = await open();
  const done = await session.run("cat; echo b >&2", { input: "é\r\n", text: true, merge: true });
  assert.deepEqual([done.stdout, done.stderr], ["é\r\nb\n", ""]);
  assert((await session.run(["true"], { input: LARGE })).success);
  const failure = { name: "CommandError", message: /exited with 2: why/, exitCode: 2, stdout: Buffer.from("a\n") };
  await assert.rejects(session.run("echo a; echo why >&2; exit 2", { check: true }), failure);
  await assert.rejects(session.run(SLEEPER, { timeoutMs: 1500, text: true }), { name: "TimeoutError", stdout: "up\n" });
  await assert.rejects(session.run(["/no/such/program"]), { kind: "spawn_failed" });
  await assert.rejects(session.spawn(["/no/such/program"]), { kind: "spawn_failed" });
  assert(!isAlive(Number((await session.run("sleep 300 & echo $!", { text: true })).stdout)));
  assert.deepEqual((await session.list({ all: true })).jobs, []);
});

test("a diff with CRLF and a form feed applies", async () => {
  await using session = await open();
  const there = { cwd: mkdtempSync(join(scratch, "git-")), check: true };
  const [file, before] = [join(there.cwd, "file"), "one\r\n\f\ntwo\r\n"];
  const changed = Buffer.from("one\r\n\f\n\xff\r\nno end", "latin1");
  writeFileSync(file, before);
  await session.run("git init -q && git config core.autocrlf false && git add file", there);
  writeFileSync(file, changed);
  const { stdout } = await session.run(["git", "diff"], there);
  writeFileSync(file, before);
  await session.run(["git", "apply"], { ...there, input: stdout });
  assert.deepEqual(readFileSync(file), changed);
});

test("an option of child_process or of the protocol is refused with the right names", async () => {
  await using session = await open();
  for (const name of ["stdin", "split", "signal"]) {
    const wrong: object = { [name]: true };
    await assert.rejects(session.run(["cat"], wrong), { message: /run takes input, .*abortSignal, .*timeoutMs/ });
    await assert.rejects(session.spawn(["cat"], wrong), { kind: "invalid_argument", message: new RegExp(`"${name}"`) });
  }
});

test("many calls share one listener on their signal, and an abort reaches each", async () => {
  await using session = await open();
  const controller = new AbortController();
  const cancel = { abortSignal: controller.signal };
  await session.run("true", cancel);
  assert.equal(getEventListeners(controller.signal, "abort").length, 0);
  const cats = await Promise.all(Array.from({ length: 12 }, () => session.spawn(["cat"], cancel)));
  const calls = cats.flatMap((cat) => [cat.wait(), session.wait(cat, { ...patiently, ignoreInput: true, ...cancel })]);
  await session.run("true", cancel);
  assert.equal(getEventListeners(controller.signal, "abort").length, 1);
  controller.abort();
  await Promise.all(calls.map((call) => assert.rejects(call, { name: "AbortError" })));
  for (const cat of cats) await gone(cat.pid);
});

test("spawn has Node's own streams, through which large input and output flow at once", async () => {
  await using session = await open();
  await using cat = await session.spawn("cat; echo bye >&2");
  const pieces = Readable.from([LARGE.subarray(0, 7), LARGE.subarray(7)]);
  const [output] = await Promise.all([buffer(cat.stdout), pipeline(pieces, cat.stdin)]);
  assert(output.equals(LARGE));
  assert.deepEqual([(await cat.wait()).exitCode, String(await buffer(cat.stderr))], [0, "bye\n"]);
});

test("input that the command's end cuts short fails with EPIPE, and other input with nothing", async () => {
  await using session = await open();
  const writers: ((stdin: Writable) => Promise<unknown>)[] = [
    (stdin) => pipeline(Readable.from([LARGE]), stdin),
    (stdin) => pipeline(new PassThrough(), stdin),
    (stdin) => new Promise((_, reject) => stdin.write(LARGE, reject)),
    async (stdin) => {
      for (;;) if (!stdin.write(LARGE)) await once(stdin, "drain");
    },
  ];
  for (const write of writers) {
    const deaf = await session.spawn(SLEEPER);
    await Promise.all([assert.rejects(write(deaf.stdin), { code: "EPIPE" }), deaf.kill()]);
  }
  const reader = await session.spawn("read -r _");
  reader.stdin.write("quit\n");
  // This rejects at an `error` event.
  await once(reader.stdin, "close");
});

test("the variables of a Map, which plain JavaScript may give, are not lost", async () => {
  const map = (name: string) => new Map([[name, "set"]]) as unknown as Record<string, string>;
  await using session = await open({ env: map("A") });
  const ran = await session.run(["/bin/sh", "-c", "echo $A $B"], { env: map("B"), text: true });
  assert.equal(ran.stdout, "set set\n");
});

test("a call takes its arguments as they were when it was made", async () => {
  await using session = await open();
  session.events();
  const [argv, env, input] = [["sh", "-c", "echo $A; cat"], { A: "early" }, Buffer.from("early")];
  const calls = Promise.all([
    session.run(argv, { env, input, text: true }),
    session.start(argv, { env, input, ...patiently }),
    session.spawn(argv, { env }),
  ]);
  [argv[2], env.A] = ["echo late", "late"];
  input.fill("x");
  const [ran, started, spawned] = await calls;
  spawned.stdin.end("early");
  const outputs = [ran.stdout, started.output, String(await buffer(spawned.stdout))];
  assert.deepEqual(outputs, Array(3).fill("early\nearly"));
});

test("kill takes a signal's number", async () => {
  await using session = await open();
  await using cat = await session.spawn(["cat"]);
  await assert.rejects(cat.kill(999), { kind: "invalid_argument" });
  assert.equal((await cat.kill(9)).signal, "SIGKILL");
});

test("leaving a command's scope is no error just after an abort or a close", async () => {
  const [session, controller] = [await open(), new AbortController()];
  const aborted = await session.spawn(["cat"], { abortSignal: controller.signal });
  const closed = await session.spawn(["cat"]);
  controller.abort();
  await aborted[Symbol.asyncDispose]();
  await Promise.all([session.close(), closed[Symbol.asyncDispose]()]);
  assert(!isAlive(aborted.pid) && !isAlive(closed.pid));
});

test("a flood that is not read holds up only itself, and can be killed or thrown away", async () => {
  await using session = await open();
  const flood = await session.spawn(["yes"]);
  await once(flood.stdout, "readable");
  assert.equal((await session.wait(flood, { ...patiently, untilQuietMs: 300, peek: true })).reason, "quiet");
  const noisy = await session.spawn("head -c 5000000 /dev/zero >&2; echo done");
  noisy.stderr.destroy();
  assert.equal(String(await buffer(noisy.stdout)), "done\n");
  assert.equal((await flood.kill("INT")).signal, "SIGINT");
  assert((await buffer(flood.stdout)).length < 6 << 20);
});

test("a write to a queued job waits for its start, and an abort ends a job", async () => {
  await using session = await open();
  const controller = new AbortController();
  const first = await session.spawn(["cat"], { queue: "cats", abortSignal: controller.signal });
  const second = await session.spawn(["cat"], { queue: "cats" });
  second.stdin.end("early");
  assert.equal((await session.list(second)).status, "queued");
  controller.abort();
  await assert.rejects(first.wait(), { name: "AbortError" });
  assert.equal(String(await buffer(second.stdout)), "early");
  await gone(first.pid);
});

test("a batch has a spec for each job, with input as bytes and variables removed", async () => {
  await using session = await open({ env: { ...process.env, WORD: "here" } });
  const script = "echo ${WORD-gone}";
  const specs = [
    { argv: ["wc", "-c"], input: ODD },
    { command: script, env: { WORD: null } },
    { command: script, envPolicy: "clean" },
  ];
  const batch = await session.start({ specs, ...patiently });
  assert.deepEqual(batch.jobs.map((row) => row.output.trim()), [String(ODD.length), "gone", "gone"]);
  assert.equal((await session.run(script, { env: { WORD: undefined }, text: true })).stdout, "gone\n");
});

test("a callback is told the directory, and of an abort", async () => {
  const controller = new AbortController();
  let told: Promise<unknown> | undefined;
  await using session = await open({
    async onStart({ resolvedCwd, abortSignal }) {
      if (resolvedCwd !== "/etc") return;
      told = once(abortSignal, "abort");
      controller.abort();
      await told;
    },
  });
  await session.run("cd /etc", { persist: true });
  await assert.rejects(session.run("true", { abortSignal: controller.signal }), { name: "AbortError" });
  await Promise.all([session.list(), told ?? assert.fail("the callback was not asked")]);
});

test("a suspended server fails each call and stream, and may go on", async (context) => {
  context.mock.timers.enable({ apis: ["setInterval"] });
  await using session = await open();
  const cat = await session.spawn(["cat"]);
  process.kill(session.pid, "SIGSTOP");
  const failures = [session.list(), buffer(cat.stdout)].map((it) => assert.rejects(it, { message: /does not answer/ }));
  for (let second = 0; second < 20; second++) context.mock.timers.tick(1000);
  await Promise.all(failures);
  process.kill(session.pid, "SIGCONT");
  await gone(cat.pid);
  assert((await session.run("true")).success);
});
