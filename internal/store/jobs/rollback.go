package jobs

// MayLackRowsAfter reports whether a rollback that was seen at a time, in Unix
// milliseconds, can have taken rows of the job together with every sign of them.
//
// It cannot if a complete run began later. Nor can it if a complete run that Redis
// still has began after the job's time had passed, since later runs had nothing to add.
func (load Load) MayLackRowsAfter(rollback int64) bool {
	if load.Condition != Loaded && load.Condition != Extending {
		return false // the job is flagged as incomplete, or has been given up
	}
	for _, run := range load.runs {
		if run.Range == "" && run.State == Complete {
			started, until := run.Started.UnixMilli(), load.Scope.Until
			return started <= rollback && (until == 0 || started <= until)
		}
	}
	return true
}
