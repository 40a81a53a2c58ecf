// CommonJS, so that NODE_PATH can lead to packages outside the checkout.
const { recommended } = require("@eslint/js").configs;

module.exports = [{
  files: ["**/*.js"],
  rules: {
    ...recommended.rules,
    "no-undef": "off", // tsc knows the browser's globals
    "eqeqeq": "error",
    "no-var": "error",
    "prefer-const": "error",
    "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map(
      (property) => ({ property, message: "Names must stay text: build elements with el()." }),
    )],
  },
}];
