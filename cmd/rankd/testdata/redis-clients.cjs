// Drives node-redis and ioredis, with their default settings, against the URL
// that is given. TestNodeClients runs it.
"use strict";

const assert = require("node:assert/strict");
const { createClient } = require("redis");
const { Redis } = require("ioredis");

/** @param {string} url */
async function nodeRedis(url) {
  const client = await createClient({ url }).connect();
  assert.equal(await client.zAdd("a", [{ value: "x", score: 1.5 }, { value: "y", score: Infinity }]), 2);
  assert.equal(await client.zIncrBy("a", 1, "x"), 2.5);
  assert.deepEqual(await client.zRangeWithScores("a", 0, -1, { REV: true }), [{ value: "y", score: Infinity }, { value: "x", score: 2.5 }]);
  assert.deepEqual(await client.multi().zRevRank("a", "x").expire("a", 60).get("none").exec(), [1, 1, null]);
  assert.deepEqual(await Promise.all([client.incr("n"), client.incr("n")]), [1, 2]);
  await assert.rejects(client.get("a"), /WRONGTYPE/);
  await client.close();
}

/** @param {string} url */
async function ioredis(url) {
  const client = new Redis(url);
  client.on("error", assert.ifError);
  assert.equal(await client.zadd("b", 1.5, "x", 2, "y"), 2);
  assert.equal(await client.zincrby("b", 1, "x"), "2.5");
  assert.deepEqual(await client.zrevrange("b", 0, -1, "WITHSCORES"), ["x", "2.5", "y", "2"]);
  assert.deepEqual(await client.multi().zunionstore("c", 2, "a", "b").zscore("c", "x").exec(), [[null, 2], [null, "5"]]);
  assert.deepEqual(await client.pipeline().incr("n").get("n").exec(), [[null, 3], [null, "3"]]);
  assert.equal(await client.quit(), "OK");
}

nodeRedis(process.argv[2]).then(() => ioredis(process.argv[2])).then(() => console.log("both work"));
