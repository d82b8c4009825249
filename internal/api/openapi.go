package api

import _ "embed" // the description

//go:embed openapi.yaml
var openAPI []byte

func getOpenAPI(c *call) error {
	c.w.Header().Set("Content-Type", "application/yaml")
	_, err := c.Write(openAPI)
	return err
}
