/* The agent program, as constant data in the library. */

        .section .rodata
        .global hutch_agent_begin, hutch_agent_end
        .hidden hutch_agent_begin, hutch_agent_end
        .balign 64
hutch_agent_begin:
        .incbin "hutch-agent"
hutch_agent_end:

        .section .note.GNU-stack, "", %progbits
