// Writes TEXT to a new blob, reads it back and prints what was read.
//
// Usage: blob_round_trip.cjs ACCOUNT_URL CONTAINER TEXT
const { DefaultAzureCredential } = require("@azure/identity");
const { BlobServiceClient } = require("@azure/storage-blob");

async function main(accountUrl, containerName, text) {
  const service = new BlobServiceClient(accountUrl, new DefaultAzureCredential());
  const container = service.getContainerClient(containerName);
  await container.createIfNotExists();
  const blob = container.getBlockBlobClient("hello.txt");
  await blob.uploadData(Buffer.from(text));
  console.log((await blob.downloadToBuffer()).toString());
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
