// Posts each id after the URL on the command line, and prints its status.
const [url, ...items] = process.argv.slice(2);
for (const item of items) {
  const response = await fetch(url, {
    method: "POST",
    headers: { Authorization: "Bearer shared", "Content-Type": "application/json" },
    body: JSON.stringify({ model: item }),
  });
  await response.text();
  console.log(response.status);
}
