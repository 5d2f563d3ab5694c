package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckConfig(t *testing.T) {
	out, _, err := runCLI(t, "", "check-config", "../../examples/config.yml")
	require.NoError(t, err)
	require.Contains(t, out, "is valid (lookback rules: 2)")

	_, _, err = runCLI(t, "", "check-config", tempFile(t, "otlp:\nlook_back: []\n"))
	require.ErrorContains(t, err, "line 2: unknown key look_back")
}
