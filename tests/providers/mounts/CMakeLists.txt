if(TARGET hutch::hutch AND TARGET hutch::local)
  hutch_test(mounts LINK hutch::hutch hutch::mounts hutch::template_store)
endif()
