// A widget has one script and no address to import from. Python puts the modules' text in `sources` above this,
// and each becomes a module of its own here.
const addresses = {};

function address(name) {
  const linked = () =>
    sources[name].replace(/from "\.[\w./]*\/([\w-]+\.js)";/g, (_, other) => `from "${address(other)}";`);
  return (addresses[name] ??= URL.createObjectURL(new Blob([linked()], { type: "text/javascript" })));
}

// The boards of one page load them once.
const loaded = await (globalThis[Symbol.for(`teamnb ${version}`)] ??= import(address(entry)));
Object.values(addresses).forEach((each) => URL.revokeObjectURL(each));

export default loaded.default;
