package api

// readingRoutes registers /v1/series and the GET routes under /v1/readings.
func (s *server) readingRoutes() {}
