// Names and titles only ever become text nodes, never markup.
const $ = id => document.getElementById(id);
const state = { model: null, members: [], options: new Map(), vetoes: new Map(), guest: null, ratings: new Map() };
const percent = share => `${Math.round(100 * share)}%`;
const groupName = () => $("name").value.trim() || "Us";
const usesOwnOptions = () => !state.model || $("own").checked;

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Shows a failure on the page, and keeps a button from being pressed twice.
const guarded = action => async event => {
  event?.preventDefault();
  const pressed = event?.target instanceof HTMLButtonElement ? event.target : {};
  $("fault").hidden = pressed.disabled = true;
  try {
    await action(event);
  } catch (error) {
    Object.assign($("fault"), { textContent: error.message, hidden: false }).scrollIntoView({ block: "nearest" });
  } finally {
    pressed.disabled = false;
  }
};

const button = (text, label, action) => make("button", { ariaLabel: label, onclick: guarded(action) }, text);

async function ask(path, body) {
  const headers = { "content-type": "application/json" };
  if (sessionStorage.token) headers.authorization = `Bearer ${sessionStorage.token}`;
  const response = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  $("unlock").hidden = response.status !== 401;
  const answer = await response.json();
  if (!response.ok) throw new Error(response.status === 401 ? "Enter the token above." : answer.detail);
  return answer;
}

// A row of buttons that sets one entry of a Map. Pressing the chosen one clears it.
function scale(steps, label, scores, key) {
  const buttons = steps.map(([text, value]) => button(text, `${label}: ${text}`, () => {
    scores.get(key) === value ? scores.delete(key) : scores.set(key, value);
    mark();
  }));
  const mark = () => buttons.forEach((one, n) => (one.ariaPressed = scores.get(key) === steps[n][1]));
  mark();
  return make("div", { className: "scale" }, ...buttons);
}

function showGroup() {
  const canRate = !usesOwnOptions() && state.model.folds_in;
  $("members").replaceChildren(...state.members.map(({ name, known }) => make("div", { className: "row" },
    make("span", { className: "grow" }, name),
    canRate && !known ? button("Rate a few", `Let ${name} rate a few`, () => startGuest(name)) : "",
    button("✕", `Remove ${name}`, () => {
      state.members = state.members.filter(member => member.name !== name);
      showGroup();
    }))));
  const steps = [1, 2, 3, 4, 5].map(value => [String(value), value]);
  $("options").replaceChildren(...[...state.options].map(([option, scores]) => make("div", { className: "entry" },
    make("div", { className: "row" }, make("b", { className: "grow" }, option), button("✕", `Remove ${option}`, () => {
      state.options.delete(option);
      state.vetoes.delete(option);
      showGroup();
    })),
    ...state.members.map(({ name }) => make("div", { className: "row" },
      make("span", { className: "grow" }, name), scale(steps, `${name}, ${option}`, scores, name))))));
  $("sheet").hidden = !usesOwnOptions();
  $("result").hidden = true;
  localStorage.group = JSON.stringify({ name: groupName(), members: state.members });
}

async function startGuest(name) {
  Object.assign(state, { guest: name, ratings: new Map() });
  $("guest-title").textContent = `${name}, how did you like these?`;
  await showItemsToRate();
  $("guest").hidden = false;
}

async function showItemsToRate() {
  const { feedback, scale: [low, high] } = state.model;
  const stars = [0, 1, 2, 3, 4].map(n => [`${n + 1}★`, low + (high - low) * n / 4]);
  const steps = { ratings: stars, impressions: [["No", 0], ["Yes", 1]], positives: [["Yes", 1]] }[feedback];
  const { items } = await ask(`items?q=${encodeURIComponent($("search").value)}`);
  $("to-rate").replaceChildren(...items.map(({ item, title }) =>
    make("div", { className: "entry" }, title, scale(steps, title, state.ratings, item))));
}

async function finishGuest() {
  const ratings = [...state.ratings].map(([item, rating]) => ({ item, rating }));
  if (ratings.length) await ask("fold-in", { user: state.guest, ratings, k: 1 });
  $("guest").hidden = true;
}

async function showPlan() {
  if (!state.members.length) throw new Error("Add who is here first.");
  if (usesOwnOptions() && !state.options.size) throw new Error("Add some options first.");
  const body = { members: state.members.map(member => member.name), k: 5, name: groupName(), veto: [...state.vetoes.keys()] };
  if (usesOwnOptions()) {
    body.scores = Object.fromEntries([...state.options].map(([option, scores]) => [option, Object.fromEntries(scores)]));
  }
  $("vetoes").replaceChildren(...[...state.vetoes].map(([item, title]) => make("div", { className: "row soft" },
    make("span", { className: "grow" }, `Vetoed: ${title}`),
    button("Undo", `Lift the veto on ${title}`, () => state.vetoes.delete(item) && showPlan()))));
  const plan = await ask("group", body);
  const token = crypto.getRandomValues(new Uint32Array(4)).join("-");
  $("slots").replaceChildren(...plan.items.map(({ item, title, serves, imputed }) => make("li", { className: "entry" },
    make("b", {}, title),
    make("div", {}, ...serves.map(name => make("span", { className: "tag served" }, name)),
      imputed.length ? make("span", { className: "soft" }, `guessed for ${imputed.join(", ")}`) : ""),
    make("div", { className: "row" },
      button("We chose this", `Choose ${title}`, () => choose(item, title, token)),
      button("Veto", `Veto ${title}`, () => state.vetoes.set(item, title) && showPlan())))));
  $("shares").replaceChildren(...plan.members.map(({ user, share, reason }) => make("div", { className: "entry" },
    make("b", {}, `${user}: ${percent(share)}`), make("progress", { value: share }), make("p", {}, reason))));
  $("summary").replaceChildren(...plan.summary.map(line => make("p", {}, line)));
  $("turns").hidden = true;
  Object.assign($("result"), { hidden: false }).scrollIntoView();
}

async function choose(item, title, token) {
  const name = groupName(), status = await ask("choice", { name, item, token });
  $("next").textContent = `Recorded: ${title}. ` + (status.next.length ? `Next up: ${status.next.join(", ")}.` : "Nobody is waiting.");
  $("reactions").replaceChildren(...state.members.map(({ name: member }) => make("div", { className: "row loose entry" },
    make("span", { className: "grow" }, member),
    ...[["Liked it", "liked"], ["Not for me", "not-for-me"]].map(([text, reaction]) => button(text, `${member}: ${text}`, async ({ target }) => {
      await ask("survey", { name, member, reaction });
      for (const one of target.parentElement.querySelectorAll("button")) one.ariaPressed = one === target;
    })))));
  state.vetoes.clear();
  $("result").hidden = true;
  Object.assign($("turns"), { hidden: false }).scrollIntoView();
}

const knownUsers = async text => (await ask(`users?q=${encodeURIComponent(text)}`)).users;

function takeText(id) {
  const text = $(id).value.trim();
  $(id).value = "";
  return text;
}

async function start() {
  const saved = JSON.parse(localStorage.group ?? "{}");
  $("name").value = saved.name ?? "Us";
  Object.assign(state, { members: saved.members ?? [], model: (await ask("about")).model });
  $("own-switch").hidden = !state.model;
  $("member").placeholder = state.model ? "User id or name" : "A name";
  showGroup();
}

$("add-member").onsubmit = guarded(async () => {
  const name = takeText("member");
  if (!name || state.members.some(member => member.name === name)) return;
  const member = { name, known: true };
  state.members.push(member);
  showGroup();
  member.known = (await knownUsers(name)).includes(name);
  showGroup();
});
$("add-option").onsubmit = guarded(() => {
  const option = takeText("option");
  if (option && !state.options.has(option)) state.options.set(option, new Map());
  showGroup();
});
$("unlock").onsubmit = guarded(() => {
  sessionStorage.token = takeText("token");
  return start();
});
$("member").oninput = guarded(async () =>
  $("known").replaceChildren(...(await knownUsers($("member").value)).map(value => make("option", { value }))));
$("own").onchange = () => {
  state.vetoes.clear();
  showGroup();
};
$("name").onchange = showGroup;
$("search").oninput = guarded(showItemsToRate);
$("guest-done").onclick = guarded(finishGuest);
$("plan").onclick = guarded(showPlan);
guarded(start)();
