// Prints a token from one of the JavaScript SDK's credentials.
//
// Usage: get_token.cjs default|managed-identity|cli SCOPE
const identity = require("@azure/identity");

const credentials = {
  default: identity.DefaultAzureCredential,
  "managed-identity": identity.ManagedIdentityCredential,
  cli: identity.AzureCliCredential,
};

const [kind, scope] = process.argv.slice(2);
new credentials[kind]().getToken(scope).then(
  ({ token }) => console.log(token),
  (error) => {
    console.error(error.message);
    process.exitCode = 1;
  },
);
