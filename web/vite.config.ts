import { defineConfig } from "vite";

export default defineConfig({
  base: "./",
  build: {
    outDir: "../src/histoloop/server/static",
    emptyOutDir: true,
    license: { fileName: "licences.txt" },
  },
});
