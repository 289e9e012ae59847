// What the viewer has chosen lives in the address, after the #, so that a reload or a link shows the same.

export const chosen = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const hashOf = (choices) => `#${new URLSearchParams(Object.entries(choices).filter(([, value]) => value))}`;

// Another job starts with no filters.
export const linkToJob = (job) => hashOf({ job });

export const linkWith = (changes) => hashOf({ ...chosen(), ...changes });

// Leaves no step for the Back button, and fires no event. An empty value drops its name.
export const choose = (changes) => history.replaceState(null, "", location.pathname + linkWith(changes));
