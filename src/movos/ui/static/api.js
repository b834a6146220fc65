// Requests to the server. Each throws an Error whose message can be shown as it is.

async function request(path, options) {
  let response;
  try {
    response = await fetch(`api/${path}`, options);
  } catch {
    throw new Error("The server has stopped. Your prompts are saved: run movos ui again.");
  }
  if (response.ok) return response;
  const isExplained = response.status === 400;
  throw new Error(isExplained ? (await response.json()).error : "That failed. The terminal may have the details.");
}

export const getState = async () => (await request("state")).json();

export const post = async (action, values) =>
  (await request(action, { method: "POST", body: JSON.stringify(values) })).json();

export const upload = async (file) =>
  (await request(`upload?${new URLSearchParams({ name: file.name })}`, { method: "PUT", body: file })).json();

export async function getPicture(values) {
  const response = await request(`picture?${new URLSearchParams(values)}`);
  return { image: await createImageBitmap(await response.blob()), marks: JSON.parse(response.headers.get("X-Marks")) };
}
