import js from "@eslint/js";

export default [
  js.configs.recommended,
  { languageOptions: { globals: { fetch: "readonly" } } },
  // The console's own code, which the lint command copies here. tsc checks its names.
  { files: ["assets/*.js"], rules: { "no-undef": "off" } },
];
