// The inputs of azure/login, as arguments of `azbroker job start`.

import { command, input } from "./runner.mjs";

/**
 * @typedef {object} Identity
 * @property {string} client
 * @property {string} tenant
 * @property {string} subscription
 * @property {string} [secret]
 */

/** @returns {{ flags: string[], secret: string | undefined }} */
export function readInputs() {
  if (isOn("enable-AzPSSession")) {
    throw new Error("enable-AzPSSession is not supported: keep azure/login for the jobs that use Azure PowerShell");
  }
  const type = input("auth-type").toUpperCase();
  if (type !== "SERVICE_PRINCIPAL" && type !== "IDENTITY") {
    throw new Error("auth-type is unknown: use SERVICE_PRINCIPAL or IDENTITY");
  }
  const isManaged = type === "IDENTITY";
  const { client, tenant, subscription, secret } = isManaged ? managedIdentity() : application();
  if (!subscription && !isOn("allow-no-subscriptions")) {
    throw new Error("there is no subscription: give subscription-id, or set allow-no-subscriptions");
  }
  const settings = {
    source: isManaged ? "managed-identity" : secret ? "client-secret" : "oidc",
    "client-id": client,
    "tenant-id": tenant,
    "subscription-id": subscription,
    cloud: input("environment"),
    "oidc-audience": input("audience"),
    via: input("via"),
    "expect-principal": input("expect-principal"),
  };
  const given = Object.entries(settings).filter(([, value]) => value);
  return { flags: given.map(([name, value]) => `--${name}=${value}`), secret };
}

/**
 * @param {string} name
 * @returns {boolean}
 */
function isOn(name) {
  return input(name).toLowerCase() === "true";
}

/** @returns {Identity} */
function fromIds() {
  return { client: input("client-id"), tenant: input("tenant-id"), subscription: input("subscription-id") };
}

/** @returns {Identity} */
function managedIdentity() {
  const ids = fromIds();
  // azure/login would take the system-assigned identity here, and azbroker the one in the variable.
  const named = ["ARM_CLIENT_ID", "AZURE_CLIENT_ID"].find(
    (name) => process.env[name] && !process.env.AZBROKER_EXPORTED?.includes(name),
  );
  if (named && !ids.client) {
    throw new Error(`${named} is set, but client-id is not: give client-id, or remove ${named} for the system-assigned identity`);
  }
  return ids;
}

/** @returns {Identity} */
function application() {
  const ids = fromIds();
  if (input("creds")) {
    if (!Object.values(ids).some(Boolean)) return fromCreds();
    command("warning", "creds is not used, because client-id, tenant-id or subscription-id is given");
  }
  if (!ids.client || !ids.tenant) {
    throw new Error("client-id or tenant-id is empty: give both, or creds. A pull request from a fork gets no secrets");
  }
  return ids;
}

/** @returns {Identity} */
function fromCreds() {
  /** @type {Record<string, unknown> | null} */
  let creds;
  try {
    creds = JSON.parse(input("creds"));
  } catch {
    // The parser's own message would quote the secret.
    creds = null;
  }
  /** @type {(name: string) => string} */
  const field = (name) => (typeof creds?.[name] === "string" ? creds[name] : "");
  const [client, tenant, secret] = [field("clientId"), field("tenantId"), field("clientSecret")];
  if (secret) command("add-mask", secret);
  if (!client || !tenant || !secret) {
    throw new Error("creds is unusable: give a JSON object with clientId, clientSecret and tenantId");
  }
  return { client, tenant, subscription: field("subscriptionId"), secret };
}
