/* Runs the program in WITH_HOME_PROGRAM with these arguments, and with WITH_HOME_FOLDER as its home.
 * A program that `wine` starts always gets Wine's own USERPROFILE.
 */
#include <windows.h>
#include <stdlib.h>

int wmain(void) {
    STARTUPINFOW startup;
    PROCESS_INFORMATION child;
    DWORD exit_code = 99;
    GetStartupInfoW(&startup);
    SetEnvironmentVariableW(L"USERPROFILE", _wgetenv(L"WITH_HOME_FOLDER"));
    wchar_t *program = _wgetenv(L"WITH_HOME_PROGRAM");
    if (CreateProcessW(program, GetCommandLineW(), NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child)) {
        WaitForSingleObject(child.hProcess, INFINITE);
        GetExitCodeProcess(child.hProcess, &exit_code);
    }
    return exit_code;
}
