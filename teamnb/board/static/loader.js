// A widget has one script and no address to import from. Python puts the modules' text in `sources` above this,
// and each becomes a module of its own here.
const addresses = {};

function address(name) {
  const linked = () => sources[name].replace(/from "\.[\w./]*\/([\w-]+\.js)";/g, (_, other) => `from "${address(other)}";`);
  return (addresses[name] ??= URL.createObjectURL(new Blob([linked()], { type: "text/javascript" })));
}

const loaded = await import(address(entry));
Object.values(addresses).forEach(URL.revokeObjectURL);

export default loaded.default;
