// Keeps 40 MiB, starts a child, and waits for the end of its input.
const kept = Array.from({ length: 40 }, () => Buffer.alloc(1 << 20, 1));
console.log(require("child_process").execSync("echo from a child") + "ready");
process.stdin.resume().on("end", () => {
  console.log("finished", kept.length);
  process.exitCode = 7;
});
