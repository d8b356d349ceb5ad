// node workload.js PART: exercises one part of Node.js and prints what it saw.
"use strict";
const childProcess = require("node:child_process");
const crypto = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const { pipeline } = require("node:stream/promises");
const threads = require("node:worker_threads");
const zlib = require("node:zlib");

const parts = {
  async serve(port) {
    const server = http.createServer(async (request, response) => {
      if (request.method === "GET") {
        await pipeline(fs.createReadStream("payload"), zlib.createGzip(), response);
        return;
      }
      const hash = crypto.createHash("sha256");
      for await (const chunk of request) {
        hash.update(chunk);
      }
      response.end(hash.digest("hex"));
    });
    process.once("SIGTERM", () => server.close(() => console.log("closed")));
    await once(server.listen(Number(port), "127.0.0.1"), "listening");
    console.log("ready");
  },

  async children() {
    console.log(childProcess.execSync("tr a-z A-Z", { input: "shell" }).toString());
    console.log(childProcess.spawnSync("missing-program").error.code);
    const sleeper = childProcess.spawn("sleep", ["60"]);
    sleeper.kill();
    console.log((await once(sleeper, "exit"))[1]);
    const child = childProcess.fork(__filename, ["double"]);
    child.send(21);
    console.log((await once(child, "message"))[0]);
    child.disconnect();
    console.log((await once(child, "exit"))[0]);
  },

  double() {
    process.on("message", (number) => process.send(number * 2));
  },

  async workers() {
    const counter = new Int32Array(new SharedArrayBuffer(4));
    const start = () => new threads.Worker(__filename, { argv: ["count"], workerData: counter });
    const statuses = await Promise.all([1, 2, 3].map(() => once(start(), "exit")));
    console.log(counter[0], statuses.join());
  },

  count() {
    for (let step = 0; step < 100000; step++) {
      Atomics.add(threads.workerData, 0, 1);
    }
  },

  // Prints each new pair of event and name, until the file `stop` appears.
  watch(command) {
    const seen = new Set();
    const watcher = fs.watch(".", (event, name) => {
      if (name === "stop") {
        watcher.close();
      } else if (seen.size < seen.add(`${event} ${name}`).size) {
        console.log(event, name);
      }
    });
    console.log("watching");
    if (command) {
      childProcess.execSync(command);
    }
  },
};

const [part, ...words] = process.argv.slice(2);
parts[part](...words);
