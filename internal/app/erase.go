package app

import (
	"log/slog"

	"github.com/tallymeter/tallymeter/internal/api"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/ingest"
)

// newEraseTopic returns nil if the app has no erase topic.
func (p *clients) newEraseTopic(cfg config.Config, apiOnly bool, log *slog.Logger) *ingest.EraseTopic {
	if cfg.Readings.EraseTopic == "" {
		return nil
	}
	return ingest.NewEraseTopic(ingest.EraseTopicOptions{
		Name: cfg.Readings.EraseTopic, Client: p.kafka, Publisher: p.publisher, Store: p.store, Logger: log, ReadOnly: apiOnly,
	})
}

// forAPI keeps a nil pointer from becoming an interface that is not nil.
func forAPI(topic *ingest.EraseTopic) api.EraseTopic {
	if topic == nil {
		return nil
	}
	return topic
}
