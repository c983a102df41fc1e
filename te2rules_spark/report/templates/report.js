// Adds sorting, filtering and copying. The page is complete without them.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const rows = all(".rules tbody tr");
const tools = document.querySelector(".tools");

function intoButton(element, onClick) {
  const button = Object.assign(document.createElement("button"), { className: "plain" });
  button.append(...element.childNodes);
  button.addEventListener("click", onClick);
  element.append(button);
}

// What a search has to say of the rules that the page does not write out.
function elsewhere(wanted) {
  const indexes = all("[data-ids]").map((index) => index.dataset);
  const home = /^r[0-9a-f]{12}$/.test(wanted) && indexes.find(({ ids }) => ids.includes(wanted));
  if (home) return `. ${wanted} is ${home.kind} that is not shown here. It is in ${home.file}.`;
  return indexes.length ? ` shown here. The others are in ${indexes.map(({ file }) => file).join(" and ")}.` : "";
}

// The view is always made from the controls, so that the two cannot disagree.
function filter() {
  const { text, feature, mark } = tools.elements;
  const wanted = text.value.trim().toLowerCase();
  for (const row of rows) {
    row.hidden = !(
      all(".condition, .tag, summary", row).some((part) => part.textContent.toLowerCase().includes(wanted)) &&
      (!feature.value || JSON.parse(row.dataset.features).includes(feature.value)) &&
      (!mark.value || all(".tag", row).some((tag) => tag.textContent === mark.value))
    );
  }
  const terms = [text.value.trim(), feature.value && feature.selectedOptions[0].text, mark.value].filter(Boolean);
  const [shown, total] = [rows.filter((row) => !row.hidden), rows].map(({ length }) => length.toLocaleString("en"));
  tools.querySelector("output").value = terms.length ? `${shown} of ${total} rules${elsewhere(wanted)}` : "";
  document.querySelector(".printed-filter").textContent = terms.length
    ? `The filter "${terms.join('" and "')}" was on. All rules are printed, and a bar marks the ${shown} of ${total} that it kept.`
    : "";
  for (const table of all(".rules")) {
    table.classList.toggle("filtered", terms.length > 0);
    table.parentElement.scrollTop = 0;
  }
}

if (tools) {
  tools.addEventListener("input", filter);
  tools.addEventListener("submit", (event) => event.preventDefault());
  // On going back, a browser refills the controls just after it shows the page, with no event.
  addEventListener("pageshow", () => setTimeout(filter));
}

for (const cell of all("[data-feature]")) {
  intoButton(cell, () => {
    tools.reset();
    tools.elements.feature.value = cell.dataset.feature;
    filter();
    document.getElementById("rules").scrollIntoView();
  });
}

for (const heading of all(".rules th[data-sort]")) {
  intoButton(heading, () => {
    const table = heading.closest("table");
    const reversed = { ascending: "descending", descending: "ascending" };
    const direction = reversed[heading.ariaSort] ?? heading.dataset.sort;
    for (const other of all("th", table)) other.ariaSort = other === heading ? direction : null;
    const sign = direction === "ascending" ? 1 : -1;
    const key = (row) => sign * Number(row.cells[heading.cellIndex].dataset.key);
    const sorted = [...table.tBodies[0].rows].sort((a, b) => key(a) - key(b));
    // Emptying the table first spares the browser a search for each row that moves.
    table.tBodies[0].replaceChildren();
    table.tBodies[0].append(...sorted);
    table.parentElement.scrollTop = 0;
  });
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy")) return;
  const sql = target.previousElementSibling;
  getSelection().selectAllChildren(sql);
  try {
    await navigator.clipboard.writeText(sql.textContent);
    target.textContent = "Copied";
  } catch {
    // Frames, such as those of notebooks, may be denied the clipboard.
    target.textContent = "Selected: press Ctrl+C";
  }
  setTimeout(() => (target.textContent = "Copy"), 2000);
});

for (const control of all(".tools, .copy")) control.hidden = false;
