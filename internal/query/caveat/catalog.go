package caveat

// BadCatalogRow is the code for a row of the catalog of meters that cannot be trusted.
const BadCatalogRow = "bad_catalog_row"
