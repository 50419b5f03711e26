package locale

import "golang.org/x/sys/windows"

// systemLanguage returns the display language, since Windows sets no LANG.
func systemLanguage() string {
	names, err := windows.GetUserPreferredUILanguages(windows.MUI_LANGUAGE_NAME)
	if err != nil || len(names) == 0 {
		return ""
	}
	return names[0]
}
