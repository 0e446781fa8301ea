/* Built as git.exe, sh.exe and so on, this has `run-linux-program` run the program of that name.
 *
 * Git for Windows needs a `fork` that hangs under Wine 8.0, so the tests use Linux's Git there. A
 * Linux program can't inherit Wine's pipes, so its three streams connect to a loopback port here.
 */
#include <winsock2.h>
#include <windows.h>
#include <direct.h>
#include <stdio.h>
#include <stdlib.h>

typedef LONG(WINAPI *SpawnFunction)(char *const arguments[], int wait);

static char *utf8(const wchar_t *text) {
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *bytes = malloc(size);
    WideCharToMultiByte(CP_UTF8, 0, text, -1, bytes, size, NULL, NULL);
    return bytes;
}

static DWORD WINAPI copy_input(void *connection) {
    char buffer[65536];
    DWORD length;
    while (ReadFile(GetStdHandle(STD_INPUT_HANDLE), buffer, sizeof buffer, &length, NULL) && length) {
        send((SOCKET)connection, buffer, length, 0);
    }
    return shutdown((SOCKET)connection, SD_SEND);
}

static void copy_output(SOCKET connection, DWORD stream) {
    char buffer[65536];
    DWORD written;
    int length;
    while ((length = recv(connection, buffer, sizeof buffer, 0)) > 0) {
        WriteFile(GetStdHandle(stream), buffer, length, &written, NULL);
    }
}

static DWORD WINAPI copy_errors(void *connection) {
    copy_output((SOCKET)connection, STD_ERROR_HANDLE);
    return 0;
}

/* Returns when both outputs have ended. */
static DWORD WINAPI copy_streams(void *listener) {
    SOCKET input = accept((SOCKET)listener, NULL, NULL);
    SOCKET output = accept((SOCKET)listener, NULL, NULL);
    SOCKET errors = accept((SOCKET)listener, NULL, NULL);
    CreateThread(NULL, 0, copy_input, (void *)input, 0, NULL);
    HANDLE errors_thread = CreateThread(NULL, 0, copy_errors, (void *)errors, 0, NULL);
    copy_output(output, STD_OUTPUT_HANDLE);
    return WaitForSingleObject(errors_thread, INFINITE);
}

int wmain(int count, wchar_t *arguments[], wchar_t *variables[]) {
    WSADATA winsock;
    WSAStartup(MAKEWORD(2, 2), &winsock);
    SOCKET listener = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int size = sizeof address;
    if (bind(listener, (void *)&address, size) || listen(listener, 3) ||
        getsockname(listener, (void *)&address, &size)) {
        fprintf(stderr, "%s.exe can't listen on loopback\n", PROGRAM);
        return 99;
    }
    HANDLE streams_thread = CreateThread(NULL, 0, copy_streams, (void *)listener, 0, NULL);

    int variable_count = 0;
    while (variables[variable_count]) variable_count++;
    char **command = calloc(count + variable_count + 5, sizeof *command), **next = command;
    char port[8];
    sprintf(port, "%d", ntohs(address.sin_port));
    *next++ = SCRIPT;
    *next++ = port;
    *next++ = utf8(_wgetcwd(NULL, 0));
    for (int index = 0; index < variable_count; index++) *next++ = utf8(variables[index]);
    *next++ = "--";
    *next++ = PROGRAM;
    for (int index = 1; index < count; index++) *next++ = utf8(arguments[index]);

    void *spawn = GetProcAddress(GetModuleHandleA("ntdll.dll"), "__wine_unix_spawnvp");
    LONG exit_code = ((SpawnFunction)spawn)(command, TRUE);
    WaitForSingleObject(streams_thread, INFINITE);
    ExitProcess(exit_code);
}
