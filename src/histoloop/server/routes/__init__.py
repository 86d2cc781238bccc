"""The routes, each a few lines over the project. `web/src/api.ts` has their shapes."""
