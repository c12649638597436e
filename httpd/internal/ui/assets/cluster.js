// This node's health, and its view of the cluster.

import { fetchResponse, isProblem, sendRequest } from "./api.js";
import { h } from "./dom.js";
import { describeError, renderBanner, renderEmptyState } from "./feedback.js";
import { capitalize, formatCount, formatDate, formatNumber } from "./format.js";
import { createLiveRegion } from "./live.js";
import * as ui from "./widgets.js";

/** @typedef {{id: string, address: string, voter: boolean, leader: boolean, replica: boolean, reachable: boolean, lag: number, problem?: string}} Member */
/**
 * @typedef {object} Status
 * @property {string} role
 * @property {boolean} ready
 * @property {string} [refusing] why writes are being refused
 * @property {string} [id]
 * @property {string} [leader]
 * @property {number} [term]
 * @property {number} applied
 * @property {number} lag
 * @property {string} now
 * @property {boolean} test_clock
 * @property {number} [clock_skew_seconds]
 * @property {Member[]} [members]
 * @property {string} [notReadyReason] from /readyz
 */

/** @param {import("./route.js").Route} route */
export function createClusterView(route) {
  const region = createLiveRegion({ signal: route.signal, intervalMs: 1000, poll: loadStatus, render: renderStatus });
  return [ui.renderHeading("Cluster", `As seen from ${location.host}`), region.element];
}

/** @returns {Promise<Status>} */
async function loadStatus() {
  const status = await sendRequest("GET", ["status"]);
  if (status.ready) return status;
  try {
    await fetchResponse("GET", ["readyz"], {});
    return status;
  } catch (error) {
    if (!isProblem(error, 503)) throw error;
    return { ...status, notReadyReason: `${capitalize(describeError(error).detail)}.` };
  }
}

/** @param {Member[]} members */
const listAddresses = (members) => members.map(({ address }) => address).join(" and ");

/**
 * @param {Status} status
 * @returns {{label: string, severity: string, advice: (string | undefined)[]}}
 */
function assessHealth({ role, leader, ready, refusing, notReadyReason, members = [] }) {
  if (role !== "standalone" && !leader) {
    const advice = "Reads and writes need most of the voters. Check that the others are running and can reach each other.";
    return members.length ? { label: "No leader", severity: "bad", advice: [notReadyReason, advice] } : { label: "Not formed", severity: "bad", advice: [notReadyReason ?? advice] };
  }
  if (refusing) return { label: "Refusing writes", severity: "bad", advice: [refusing, notReadyReason] };
  if (!ready) return { label: "Not ready", severity: "warn", advice: [notReadyReason] };
  const unhealthy = members.filter(({ reachable, problem }) => !reachable || problem);
  if (!unhealthy.length) return { label: "Ready", severity: "good", advice: [] };
  const risk = unhealthy.every(({ replica }) => replica) ? "Replicas have no vote, so the quorum is not at risk." : "This node is serving, but losing another voter may stop it.";
  return { label: "Degraded", severity: "warn", advice: [`${risk} Check ${listAddresses(unhealthy)}.`] };
}

/** @param {Status} status */
function renderStatus(status) {
  const { label, severity, advice } = assessHealth(status);
  const { members = [] } = status;
  const now = new Date(status.now).toISOString();
  /** @type {(name: string, value: string, note: string, severity?: string) => HTMLElement} */
  const renderTile = (name, value, note, severity) => h("div", { class: "card tile" }, h("small", {}, name), h("strong", { class: severity && `pulse ${severity}` }, value), h("span", {}, note));
  const rows = members.map(({ id, address, voter, leader, replica, reachable, lag, problem }) =>
    h(
      "tr",
      { "data-key": id },
      h("td", { class: "item" }, h("span", {}, address, id === status.id && " (this node)"), h("small", { class: problem && "problem" }, problem || id)),
      h("td", { class: "stat" }, reachable ? formatNumber(lag) : "–"),
      h(
        "td",
        { class: "score member-state" },
        h("span", { class: `pill ${leader ? "accent" : voter || replica ? "" : "warn"}` }, leader ? "Leader" : voter ? "Follower" : replica ? "Replica" : "Joining"),
        h("span", { class: `pill ${reachable ? "good" : "bad"}` }, reachable ? "Up" : "Down"),
      ),
    ),
  );
  const skew = status.clock_skew_seconds;
  return [
    advice.some(Boolean) && renderBanner(severity, advice.map((text) => text && h("p", {}, text))),
    h(
      "div",
      { class: "tiles", "data-key": "tiles" },
      renderTile("Health", label, members.length ? `${members.filter(({ reachable }) => reachable).length} of ${formatCount(members.length, "member")} up` : "of this node", severity),
      renderTile("Role", capitalize(status.role), status.term ? `in term ${formatNumber(status.term)}` : formatCount(members.length || 1, "node")),
      renderTile("Log position", formatNumber(status.applied), status.lag ? `${formatNumber(status.lag)} behind` : "nothing waiting"),
      renderTile(status.test_clock ? "Test clock" : "Clock", `${now.slice(11, 19)} UTC`, skew ? `system clock ${formatNumber(Math.round(skew))} s ahead` : formatDate(now)),
    ),
    status.role === "standalone" &&
      h("section", { class: "card" }, renderEmptyState("cluster", "This node runs alone", h("p", {}, "To survive the loss of a machine, run three with --raft and --peers. This node's data can seed them."))),
    members.length > 0 && h("section", { class: "card" }, ui.renderTable([["Member"], ["Lag", "stat"], ["State", "score"]], rows)),
  ];
}
