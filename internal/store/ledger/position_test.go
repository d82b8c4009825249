package ledger

import "testing"

// The ledgers of earlier releases hold positions in this form.
func TestAPositionOfFormat1IsRead(t *testing.T) {
	const stored = "Vq3RkM0dT1ySd8nP-2f_Xg 7 123456789012 40"
	got, err := ParsePositions([]string{stored})
	want := Position{Log: "Vq3RkM0dT1ySd8nP-2f_Xg", Epoch: 7, Offset: 123456789012, Origin: 40}
	if err != nil || got[0] != want || want.String() != stored {
		t.Errorf("read %+v, %v, and wrote %q", got, err, want)
	}
}
